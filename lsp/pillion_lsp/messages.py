"""Pillion's own additions to LSP. docs/protocol.md describes each, and a test keeps the plugins in step."""

PLUGIN_PROTOCOL = 1

# Between the shim and the daemon. No editor sees these.
BASE = "pillion/base"
STOPPING = "pillion/stopping"

# From a plugin.
SELECTION = "pillion/selection"
DIAGNOSTICS = "pillion/diagnostics"
ANSWER = "pillion/answer"
EDIT = "pillion/edit"
TEXT = "pillion/text"
SEND = "pillion/send"

# To a plugin.
HUNKS = "pillion/hunks"
STATUS = "pillion/status"
RESEND = "pillion/resend"
MERGED = "pillion/merged"
SAVE = "pillion/save"

# Commands for `workspace/executeCommand`, which code actions use.
ANSWER_COMMAND = "pillion.answer"
SEND_COMMAND = "pillion.send"
LOAD_COMMAND = "pillion.load"
