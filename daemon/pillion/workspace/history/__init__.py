"""Changes that agents made without asking: finding them, keeping their reviews, and telling agents the verdicts."""
