"""WebFetch and WebSearch."""

from pillion.agent.parts.base import Part


class Web(Part):
    pass
