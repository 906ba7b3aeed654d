"""The editor side of Pillion: everything that speaks the Language Server Protocol.

    editor <-- stdio --> shim <-- Unix socket --> server (in the daemon) --> workspace
                                                  checkers (in the daemon) <-- stdio --> pyright, gopls, ...

- `shim` is the small process that an editor starts as `pillion lsp`. It passes messages to the daemon, and its `relay`
  remembers enough of them to bring a new daemon up to date. `framing` and `uris` are shared with the daemon.
- `server` is the language server that each editor talks to. It turns LSP into calls on a workspace, and back.
- `checkers` is the other direction: the daemon as a client of real language servers, for diagnostics and navigation.
- `protocol` has Pillion's own messages, and the conversions between LSP's types and the workspace's.

This package decides nothing about reviews, merging or privacy, which belong to `pillion.workspace`, and it knows no
outside agent's protocol. Every editor waits for the shim's imports, so they must stay few and light.
"""

import pillion  # noqa: F401  (It keeps this package's released module paths importable.)
