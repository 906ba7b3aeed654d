"""SQLite: what must outlive the daemon."""
