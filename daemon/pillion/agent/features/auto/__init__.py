"""Auto mode, in which a model answers permission questions."""
