"""Pillion's own additions to LSP. docs/protocol.md describes each."""

# Between the shim and the daemon. No editor sees these.
BASE = "pillion/base"
STOPPING = "pillion/stopping"

# Commands for `workspace/executeCommand`.
ANSWER = "pillion.answer"
SEND = "pillion.send"
LOAD = "pillion.load"
