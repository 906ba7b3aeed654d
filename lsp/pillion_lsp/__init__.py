"""The editor side: a language server in the daemon, and the shim that editors start."""
