"""What a shell command would do, and whether the rules allow it."""
