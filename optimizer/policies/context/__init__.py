"""Choosing for each visitor: `auto` with audiences, slots and features, and `thompson` with audiences and slots."""
