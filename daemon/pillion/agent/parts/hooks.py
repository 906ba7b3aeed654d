"""The user's hooks, run at each event."""

from pillion.agent.parts.base import Part


class Hooks(Part):
    pass
