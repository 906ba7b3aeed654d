"""Readers of a team's set-up, in Claude Code's formats. They run nothing, and know nothing of sessions."""
