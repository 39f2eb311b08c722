"""Ways into other tools."""
