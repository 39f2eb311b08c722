"""Chaos engineering for AI agents, done on the wire."""

from achaos.version import VERSION as __version__

__all__ = ["__version__"]
