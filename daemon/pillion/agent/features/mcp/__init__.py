"""Pillion as a client of MCP servers, whose tools, prompts and resources it offers to the built-in agent.

From the session down to the wire:

- `feature` ties the servers to a session, and `commands` holds `/mcp` and the servers' prompts.
- `tools` wraps a server's tools and resources as the agent's tools. `results` passes their answers through the gate.
- `pool` keeps the running servers in step with the settings.
- `server` starts, watches and restarts one server. Its overview describes a server's life.
- `connection` speaks MCP through the SDK, over one of the `transports`.

`catalog` has the plain types that pass between these layers. Only `connection` and `transports` import the SDK, which
is slow to load, so a session with no servers never pays for it. `server` and the modules below it know nothing of
sessions, and `pillion mcp` uses them to try a server without one.
"""
