"""Shell commands under a sandbox."""

from pillion.agent.parts.base import Part


class Sandbox(Part):
    pass
