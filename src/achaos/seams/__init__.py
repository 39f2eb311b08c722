"""Where traffic comes in: each seam turns it into events, and effects back into traffic."""
