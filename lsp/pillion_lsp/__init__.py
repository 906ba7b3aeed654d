"""The editor side: a language server in the daemon, and the shim that editors start."""

import pillion  # noqa: F401  (It keeps this package's released module paths importable.)
