"""Talking to the daemon, on this machine or over ssh.

- `connection` makes JSON-RPC calls to the daemon, and waits for each reply.
- `channel` builds on it to follow one agent session. It rejoins the session when the daemon restarts or ssh drops.
- `events` has the text of a session's events, as every client shows it.
- `ssh` carries connections to the daemon on another machine.

The code here blocks and uses threads, because importing asyncio would slow the start of every command. It knows the
daemon only by its messages, and must not import `pillion.service` or `pillion.cli`.
"""
