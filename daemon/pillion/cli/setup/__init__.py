"""What `pillion setup` changes."""
