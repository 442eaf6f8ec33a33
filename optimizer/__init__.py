"""Learns from events and decides which ad to show."""
