"""LSP messages, and their conversion to and from the workspace's types.

- `messages` names Pillion's own additions to LSP. What plugins receive is typed in `pillion.protocol.plugins` if they
  draw it, and otherwise in `payloads`. What they send is typed beside its handler, in `server`.
- `convert` translates URIs, positions and edits, and `diagnostics` translates diagnostics.
- `validation` turns incoming JSON into typed values, and `plain` lets JSON bypass pygls's own types.

Both `server` and `checkers` build on this package, and it knows neither. The shim imports `messages`, so that module
and this one import nothing.
"""
