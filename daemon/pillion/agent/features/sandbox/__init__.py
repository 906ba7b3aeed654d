"""Runs the agent's shell commands in a sandbox, which limits the files and hosts that they can reach.

`feature` takes over the launching of a session's jobs, and decides which commands are confined. For each of those,
`runner` does the following:

1. `placeholders` guards the protected paths that do not exist yet, or are links.
2. `layout` works out from the settings and the disk which paths the command may write, only read, or not open at all.
3. `bubblewrap` (Linux, with a `seccomp` filter) or `seatbelt` (macOS) starts the command under that layout, with no
   network other than one port.
4. `proxy` serves that port, and connects only to the hosts that the settings allow.

The placeholders and the proxy last until the command's last process has ended. The settings themselves are read by
`pillion.policy.sandbox`. Only `feature` knows about sessions, and it loads the other modules on first use.
"""
