"""The buffers that editors have open, and keeping each one in step with its file.

`Documents` holds a workspace's buffers. Each is a `Document`, and each that has a file gets a `BufferSync`, which
merges changes on disk into it without losing the user's typing. `BufferSync` works with three helpers:

- `DiskSyncState` reads the file, and decides whether a change is the buffer's own save or someone else's text.
- `BufferDecoder` turns the file's bytes into lines as the buffer's editor would.
- `PendingEdit` follows an edit that was sent to the editor, until the buffer shows what became of it.

Lines that cannot be merged leave this package as a `MergeConflict`. The package knows nothing of reviews or of LSP,
and reaches editors only through the `Editor` protocol. docs/internals/buffer-sync.md explains the whole design.
"""
