"""Settings, connections, and the processes that the commands run."""
