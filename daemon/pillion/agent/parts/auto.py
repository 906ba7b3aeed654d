"""A model decides what the rules leave open."""

from pillion.agent.parts.base import Part


class AutoMode(Part):
    pass
