"""The random sample of a review. A row's turn depends only on the seed and its id, so sorting changes nothing."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .column import LabelColumn

MAX_SAMPLE = 5_000  # rows


def drawing_order(column: LabelColumn, seed: int) -> list[int]:
    """Return the positions of the rows that were run, in the order that they are drawn."""
    assert column.rows is not None
    ids = column.rows.ids
    return sorted(column.run, key=lambda position: hashlib.sha256(f"{seed} {ids[position]}".encode()).digest())


@dataclass(frozen=True)
class Draw:
    """How labelled rows that review() drew fall short of a random sample."""

    seed: int
    passed_over: int  # rows of the sheet that have no label, though later ones do
    missing: int  # rows of the table that were due before the last labelled one, and are not in the sheet
    needed: int  # the sample size that takes those in

    @classmethod
    def of(cls, column: LabelColumn, seeds: Mapping[int, str], labelled: Collection[int]) -> "Draw | None":
        """Return the draw, or None if review() didn't make it. `seeds` has the seed of each row of the sheet."""
        stated = {seed_in(seeds[position]) for position in labelled}
        seed = stated.pop() if len(stated) == 1 else None
        if seed is None or column.rows is None:
            return None
        order = drawing_order(column, seed)
        reach = max((place for place, position in enumerate(order, 1) if position in labelled), default=0)
        gaps = [position for position in order[:reach] if position not in labelled]
        passed_over = sum(position in seeds for position in gaps)
        missing = len(gaps) - passed_over
        return cls(seed, passed_over, missing, len(seeds) + missing)


def seed_in(cell: str) -> int | None:
    digits = cell.removesuffix(".0").removesuffix(",0")
    return int(digits) if digits.isdecimal() else None
