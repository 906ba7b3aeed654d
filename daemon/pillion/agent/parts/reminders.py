"""Text that follows a matching call."""

from pillion.agent.parts.base import Part


class ReminderRules(Part):
    pass
