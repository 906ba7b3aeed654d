"""The built-in agent's tools. They have Claude Code's names and arguments, so that its rules apply to them."""
