"""Settings files and permission rules. This package judges paths, and never sees a file's text."""
