"""Open buffers, and keeping each in step with its file."""
