"""The agent side of Pillion: the protocols by which outside agents and paired devices reach the daemon.

- `claude` and `gemini` speak the IDE protocols of Claude Code and Gemini CLI. `server.Bridge` holds a workspace's
  listener for each.
- `stdio` has the tools of `pillion mcp`, for any agent that can use an MCP server.
- `mcp` has what those three share: the handshake, tool calls and the checks on a loopback request.
- `link` carries the two IDE protocols to agents in a container or on another machine.
- `remote` serves the web page to paired devices.

Each agent's adapter only translates. It is admitted to a workspace and gets an `AgentView`, which applies the privacy
rules and holds the reviews. No module here may reach the workspace, its buffers, the disk layer or the store directly,
so an adapter cannot give an agent what the view would withhold.
"""

import pillion  # noqa: F401  (It keeps this package's released module paths importable.)
