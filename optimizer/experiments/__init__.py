"""Definitions, the catalog that holds them, and the changes that an operator makes."""
