"""File identity, and the rules on paths."""
