"""Reviews, and what the user's answers do."""
