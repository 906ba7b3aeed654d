"""Definitions, references and symbols, from the checkers."""

from pillion.agent.parts.base import Part


class Navigation(Part):
    pass
