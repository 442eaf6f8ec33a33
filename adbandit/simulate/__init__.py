"""Compares policies on made-up or recorded traffic, many runs at a time."""
