"""Prompts that run by the clock."""
