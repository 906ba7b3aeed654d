"""The daemon's request handlers, one module for each group of methods."""
