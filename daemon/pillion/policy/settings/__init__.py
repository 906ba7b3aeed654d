"""Settings files, the layers that they form, and which of them are trusted."""
