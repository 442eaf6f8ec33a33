"""Simulation and off-policy evaluation. Needs no servers."""
