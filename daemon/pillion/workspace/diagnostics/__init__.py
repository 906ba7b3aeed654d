"""Diagnostics and code navigation, from editors and from checkers (the language servers that Pillion runs itself).

`model` defines diagnostics, and follows an editor's reports through later typing. `store` picks the best source for
each file, and can wait for a fresh result. Neither knows of the gate, so agents go through `reader` for diagnostics and
`navigation` for definitions, references and symbols.

The package does not speak LSP. The checkers are plugged in from above, through the `store.Checkers` protocol.
"""
