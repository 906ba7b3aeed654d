"""Skills and slash commands."""
