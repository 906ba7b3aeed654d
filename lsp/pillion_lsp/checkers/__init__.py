"""The language servers that the daemon runs for diagnostics and navigation."""
