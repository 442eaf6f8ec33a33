"""Reads and writes with kafka-python."""

from optimizer.adapters.kafka.python_reader import KafkaReader
from optimizer.adapters.kafka.python_writer import KafkaWriter

__all__ = ["KafkaReader", "KafkaWriter"]
