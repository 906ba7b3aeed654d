"""A daemon between any editor and any coding agent."""

__version__ = "0.1.0"
