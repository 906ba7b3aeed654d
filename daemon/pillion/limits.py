"""Size limits that several packages share."""

MB = 1024 * 1024
FILE_BYTES = 20 * MB
MESSAGE_BYTES = 64 * MB
LINE_BYTES = 4 * MESSAGE_BYTES  # On our own socket, where a message may have been escaped once more.
SETTINGS_BYTES = 4 * MB
BINARY_PROBE_BYTES = 8192
