"""The daemon's process: how it starts and stops, how its parts are wired together, and what clients can ask of it.

`dial` runs this package as a program. `daemon` takes the lock, builds the `Services` that all connections share, and
listens on the Unix socket. A connection's greeting names its role, which decides who serves it: `pillion_lsp` for an
editor, and `handlers` for a command. `remote` serves paired devices, and `redaction` decides what they may see.

Other parts follow the signals of the workspace registry and of sessions:

- `bridges` and `checkers` give each open workspace its port for agents and its language servers.
- `notifications` runs the user's command when something waits for them, and `awake` keeps a Mac from sleeping.
- `folder_access` warns when the system keeps the daemon out of a workspace.

`backends` registers the kinds of agent, `upgrade` says whether a newer daemon may take over, and `logs`, `signals` and
`gc_tuning` set up the process. This package holds wiring: the rules for reviews and sessions live in the layers below.
"""
