"""Reads files and replays them as events."""
