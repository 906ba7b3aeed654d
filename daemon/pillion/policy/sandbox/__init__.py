"""What the settings ask of the sandbox."""
