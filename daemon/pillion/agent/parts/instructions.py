"""CLAUDE.md and its kin, as reminders."""

from pillion.agent.parts.base import Part


class Instructions(Part):
    pass
