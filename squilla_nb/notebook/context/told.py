"""Keeps these classes importable from their old path, for turns that were pickled with release 0.2.0."""

from .parts import Briefing
from .parts import ContextPart as Part
from .parts import OutlineLine as Line

__all__ = ["Briefing", "Line", "Part"]
