"""Diagnostics and code navigation, from editors and checkers."""
