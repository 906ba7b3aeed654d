"""What the user has open, what agents may see of it, and the changes under review. No wire formats."""
