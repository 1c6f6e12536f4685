"""The errors that a turn can raise. Each carries what had been done as `.turn`."""

from .core.errors import (
    Cancelled,
    DeadlineExceeded,
    InvalidOutput,
    ModelError,
    ReplayError,
    SquillaError,
    Stalled,
    TurnInterrupted,
    UsageError,
)

__all__ = [
    "Cancelled",
    "DeadlineExceeded",
    "InvalidOutput",
    "ModelError",
    "ReplayError",
    "SquillaError",
    "Stalled",
    "TurnInterrupted",
    "UsageError",
]
