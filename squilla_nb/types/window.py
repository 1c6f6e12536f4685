"""Scales what we send to the size of a model's context window."""

SMALL = 8_192  # tokens. With a window of this size or less, requests are shortened and simplified


def smallest(*windows: int | None) -> int | None:
    """Return the least of the windows that are known."""
    return min(filter(None, windows), default=None)


def is_small(window: int | None) -> bool:
    return window is not None and window <= SMALL


def within(characters: int, window: int | None, share: float) -> int:
    """Return a budget of characters, cut down to this share of the window. A token is about three characters."""
    return min(characters, int(3 * share * window)) if window else characters


def scaled(characters: int, window: int | None, share: float) -> int:
    """Return a budget of characters, cut down to this share of a small window. Other windows get all of it."""
    return within(characters, window, share) if is_small(window) else characters
