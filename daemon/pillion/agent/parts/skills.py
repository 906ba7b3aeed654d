"""Skills and slash commands."""

from pillion.agent.parts.base import Part


class Skills(Part):
    pass
