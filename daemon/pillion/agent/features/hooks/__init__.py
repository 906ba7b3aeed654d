"""Running the hooks that `pillion.config.hooks` reads. `parts/hooks.py` says when."""
