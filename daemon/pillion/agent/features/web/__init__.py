"""The WebFetch and WebSearch tools.

`feature` defines both tools, and marks all that they return as untrusted, since a stranger wrote it. `searching` has
the model's API run a search. `fetching` downloads one page, and runs `markdown` as a program to convert HTML.

`routes` resolves a host and refuses private addresses that no rule allows. The sandbox's proxy uses it too. `fetching`,
`markdown` and `routes` know nothing of sessions or permission modes.
"""
