"""Reports, pages, metrics and health checks."""
