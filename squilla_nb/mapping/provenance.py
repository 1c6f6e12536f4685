"""How a map's answers were made, as its records tell it."""

import functools
import importlib.metadata
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..journal.map_record import Item, RecordedSetup
from ..types.model import Model


@dataclass(frozen=True)
class Provenance:
    """All that a paper's methods say of a map. `models` and `setups` count requests; times are in ms since 1970."""

    prompt: str
    system: str = ""
    schema: Mapping[str, Any] | None = None
    tools: tuple[str, ...] = ()
    effort: str | None = None
    repeat: int = 1
    caveat: str | None = None
    models: Mapping[str, int] = field(default_factory=dict)
    setups: Mapping[RecordedSetup | None, int] = field(default_factory=dict)  # None where the record has none
    times: tuple[int, int] | None = None
    ties: int = 0  # rows whose repeated answers had no single commonest


def setup_of(model: Model, mask: Callable[[str], str], *, masks_secrets: bool) -> RecordedSetup:
    """Return the circumstances in which this model is asked now."""
    fields = json.dumps(dict(model.request_fields), ensure_ascii=False, sort_keys=True) if model.request_fields else ""
    return RecordedSetup(_version(), model.access, mask(fields), masks_secrets)


def facts_of(items: Iterable[Item], setups: Mapping[str, RecordedSetup]) -> dict[str, Any]:
    """Return the fields of a Provenance that come from these items' records."""
    ended = list(items)
    answered = [item for item in ended if not item.failure] or ended
    times = [item.time for item in answered]
    return {
        "models": dict(sorted(Counter(item.label for item in answered).items())),
        "setups": dict(Counter(setups.get(item.setup) for item in answered)),
        "times": (min(times), max(times)) if times else None,
    }


@functools.cache
def _version() -> str:
    """Return our version, or "" when we run from a folder and were never installed."""
    return next((found.version for found in importlib.metadata.distributions(name="squilla-nb")), "")
