"""The ports to Kafka and Redis, scans of a topic, and progress."""
