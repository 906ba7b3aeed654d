"""The tools and resources of MCP servers."""

from pillion.agent.parts.base import Part


class Servers(Part):
    pass
