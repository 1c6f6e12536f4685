"""Reads an agent's messages, in which any field may be missing or of another type than the protocol says."""

from typing import Any

Json = dict[str, Any]


def dicts_in(value: object) -> list[Json]:
    """Return the objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def part(value: object, *path: str) -> Any:
    """Return what is at this path, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
