"""The tools of `pillion mcp`, for agents that have no IDE protocol but can use an MCP server.

The `pillion mcp` process only passes calls on. The tools run in the daemon, and a model chooses them and reads their
results, so the results are prose and nothing is pushed.

- `tools` has the toolset: the editor's context, a buffer's text, diagnostics, and showing a place.
- `edits` has `propose_edit` and `await_review`. Unlike in the IDE protocols, Pillion writes the accepted text itself.
"""
