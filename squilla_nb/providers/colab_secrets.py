"""Reads a key from the secrets that Colab keeps for its user."""

import importlib
import logging
import threading
import time

from .. import _private

_ASK_AGAIN_AFTER = 5.0  # seconds. A turn looks for its key several times, and each look waits for the page
_answers: dict[str, tuple[float, str | None]] = {}
log = logging.getLogger("squilla_nb")


def secret(name: str) -> str | None:
    """Return the secret of this name, or None. Only the kernel's thread asks the page; others get its last answer."""
    asked, value = _answers.get(name, (-_ASK_AGAIN_AFTER, None))
    may_ask = _private.in_colab() and threading.current_thread() is threading.main_thread()
    if not may_ask or time.monotonic() < asked + _ASK_AGAIN_AFTER:
        return value
    try:
        value = importlib.import_module("google.colab.userdata").get(name)
    except Exception as error:  # there is no such secret, this notebook may not use it, or the page is silent
        log.debug("Colab gave no secret %s: %s", name, type(error).__name__)
        value = value if "Timeout" in type(error).__name__ else None
    _answers[name] = time.monotonic(), value
    return value
