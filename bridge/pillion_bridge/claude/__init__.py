"""Claude Code's IDE protocol: MCP over a WebSocket on loopback.

1. `server` listens, and `locks` writes the lock file from which Claude Code learns the port and the token.
2. Each connection gets a `connection.ClaudeSession`, which learns the agent's process and folders, and then pushes
   the user's selection and mentions to it.
3. The agent calls `tools`. `openDiff` becomes a review, and returns only when the user has answered. Claude Code then
   writes the accepted text itself.

The names and shapes of the messages are Claude Code's, so they cannot be changed here.
"""
