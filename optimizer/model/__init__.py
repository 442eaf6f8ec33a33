"""Messages, experiments and counts. No I/O."""
