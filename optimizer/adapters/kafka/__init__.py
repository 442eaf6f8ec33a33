"""The Log port on Kafka."""
