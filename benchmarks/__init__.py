"""adbandit beside its peers, on real Kafka and Redis: `make bench`."""
