"""The built-in agent: its loop, model client, context and tools. It sees a workspace only through an AgentView."""
