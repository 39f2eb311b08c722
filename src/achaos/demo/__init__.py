"""Small agents for the bundled experiments. Each package has a `naive` module and a `hardened` twin."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())  # the report shows what they log
