"""What the adapters that speak the Model Context Protocol share.

- `session.McpSession` is the base of a connection's session. It answers `initialize`, `ping` and the tool methods.
- `toolset` lists and calls tools, and has the models of the handshake.
- `loopback` decides whether an HTTP request to a loopback listener may be served.

This package knows no transport and no particular agent. An adapter supplies a function that sends a message, feeds
what it receives to the session's `peer`, and defines its own tools.
"""
