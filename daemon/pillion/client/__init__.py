"""Talking to the daemon, on this machine or over ssh."""
