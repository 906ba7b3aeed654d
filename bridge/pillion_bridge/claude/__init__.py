"""Claude Code's IDE protocol."""
