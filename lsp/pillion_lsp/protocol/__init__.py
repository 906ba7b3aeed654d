"""LSP messages, and their conversion to the workspace's types."""
