"""The daemon's process: what it is made of, how it starts and stops, and what commands can ask of it."""
