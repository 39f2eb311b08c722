"""Small agents for the bundled experiments. Each package has a `naive` module and a `hardened` twin."""
