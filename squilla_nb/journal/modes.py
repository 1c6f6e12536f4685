"""The replay modes, and the privacy levels that a record may be made under."""

import os

from ..types.errors import UsageError

PRIVACY_LEVELS = ("samples", "schema", "none")  # the loosest first
MODES = ("auto", "strict", "refresh", "off")


def checked_mode(mode: str | None, default: str) -> str:
    """The mode that was given, else SQUILLA_REPLAY's, else the default."""
    chosen = mode or os.environ.get("SQUILLA_REPLAY", "").strip().lower() or default
    if chosen not in MODES:
        name = "replay" if mode else "SQUILLA_REPLAY"
        raise UsageError(f'{name} is "{chosen}". Set it to auto, strict, refresh or off.')
    return chosen
