"""The agent's features beyond its loop. Each is a `Part`, and `roster` lists them."""
