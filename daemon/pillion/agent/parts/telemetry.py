"""Events for the user's own OpenTelemetry collector."""

from pillion.agent.parts.base import Part


class Telemetry(Part):
    pass
