"""The page for paired devices, and the listener that serves it."""
