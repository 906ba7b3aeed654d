"""Checkers: the language servers that the daemon runs itself, to give agents diagnostics and navigation.

- `pool` has a workspace's checkers. It reads the settings, starts a checker when a file first needs one, and supplies
  each file's current text, from an unsaved buffer or the disk.
- `checker` runs one server, keeps it in step with those texts, and restarts it.
- `client` is the client's side of LSP, and `requests` translates navigation queries and their answers.

The workspace calls the pool through an interface of its own, and knows no LSP. This package does not decide what an
agent may see of the results: the workspace's gate does that.
"""
