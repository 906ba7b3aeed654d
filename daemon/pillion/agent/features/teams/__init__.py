"""Subagents, their task list, and their worktrees."""
