"""A support assistant for a shop, seen through the decorators. Both twins have the same gullible model."""
