"""Chooses among the answers that several maps have got to one question, so that no map changes another's results."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from .map_record import Asker, Item, MapRecord


@dataclass
class MapVersion:
    """One asker's newest result for each item. Records from before askers were noted share the asker None."""

    asker: Asker | None
    items: dict[str, Item] = field(default_factory=dict)
    outdated: dict[str, int] = field(default_factory=dict)
    journalled: set[tuple[str, int]] = field(default_factory=set)
    time: int = 0

    def add(self, record: MapRecord, *, from_journal: bool) -> None:
        for key, time in record.outdated.items():
            self.outdated[key] = max(time, self.outdated.get(key, 0))
        for item in record.items:
            earlier = self.items.get(item.key)
            # On a tie, prefer the journal's copy, which may also have this user's signature.
            if earlier is None or item.time > earlier.time or (item.time == earlier.time and from_journal):
                self.items[item.key] = item
            if from_journal:
                self.journalled.add((item.key, item.time))
            self.time = max(self.time, item.time)


def ranked(versions: Iterable[MapVersion], asker: Asker, keys: Set[str]) -> list[MapVersion]:
    """Return the versions, nearest first: the asker's own, then by how many of its items they hold, then the newest."""

    def nearness(version: MapVersion) -> tuple[bool, bool, int, int]:
        other = version.asker
        same_name = other is not None and other.name == asker.name
        same_cell = other is not None and other.cell is not None and other.cell == asker.cell
        held = len(keys & (version.items.keys() | version.outdated.keys()))
        return same_name, same_cell, held, version.time

    return sorted(versions, key=nearness, reverse=True)


def merged(versions: Iterable[MapVersion]) -> tuple[dict[str, Item], dict[str, int]]:
    """Return each item's result from the first version that has one, and the marks of outdated results.

    A failure gives way to a later answer from any version.
    """
    items: dict[str, Item] = {}
    outdated: dict[str, int] = {}
    for version in versions:
        for key, time in version.outdated.items():
            if key not in items:
                outdated.setdefault(key, time)
        for key, item in version.items.items():
            nearer = items.get(key)
            if nearer is None or (nearer.failure and not item.failure and item.time > nearer.time):
                items[key] = item
    return items, outdated
