"""What the agent keeps in MEMORY.md between sessions."""

from pillion.agent.parts.base import Part


class Memory(Part):
    pass
