"""The Store port on Redis."""
