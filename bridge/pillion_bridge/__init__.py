"""The agent side: each agent's protocol, as a thin adapter over an `AgentView`."""
