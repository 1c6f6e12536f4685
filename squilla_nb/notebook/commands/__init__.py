"""The commands of %squilla. Each returns the text to print, and none starts a turn."""

from . import choosing_a_model, journal, running, serving, setup, skills, turns
from .registry import COMMANDS, dispatch, overview

__all__ = [
    "COMMANDS",
    "choosing_a_model",
    "dispatch",
    "journal",
    "overview",
    "running",
    "serving",
    "setup",
    "skills",
    "turns",
]
