"""Jupyter notebooks, by cell."""

from pillion.agent.parts.base import Part


class Notebooks(Part):
    pass
