"""Kafka, Redis and in-process implementations of the ports."""
