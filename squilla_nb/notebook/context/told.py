"""Keeps these classes importable from their old path, for turns that were pickled with release 0.2.0."""

from .parts import Briefing, Line, Part

__all__ = ["Briefing", "Line", "Part"]
