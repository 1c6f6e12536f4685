"""Keeps Briefing importable from its old path, for turns that were pickled with an earlier release."""

from .context.parts import Briefing

__all__ = ["Briefing"]
