"""A review: a random sample in a CSV, and the labels that a person gives its rows."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import _system
from ...text import clip, plural
from ...types.config import check_count
from ...types.errors import UsageError
from ...types.messages import Image
from . import sheet as sheets
from .classes import name_of
from .column import LabelColumn
from .finding import RowFinder
from .sample import MAX_SAMPLE, drawing_order, seed_in
from .sheet import ID, ROW, SEED, TEXT, Sheet

_LONGEST_TEXT = 30_000  # characters; a spreadsheet's cell holds 32,767
_NO_TEXT = "These results don't hold their items' text. Run the map again, which is free."


@dataclass(frozen=True)
class Card:
    """One row of the sample. `label` is as the CSV has it, or "" if that has none that the type allows."""

    position: int
    name: str
    text: str
    pictures: tuple[Image, ...]
    label: str


class Review(os.PathLike[str]):
    """A sample to label. It stands for its CSV wherever a `truth` is wanted.

    The file is read again for each change, so that labels which were saved elsewhere meanwhile are kept.
    """

    def __init__(self, column: LabelColumn, path: Path, prompt: str) -> None:
        self.path = path
        self.column = column
        self.prompt = prompt
        self._order: dict[int, int] = {}  # each row's place in the draw
        self._finder = RowFinder(column)
        self._heading = sheets.column_for(column.field)

    @classmethod
    def open(cls, column: LabelColumn, path: Any, size: int, seed: int, prompt: str) -> "Review":
        """Return the review, after writing the rows that its file lacks."""
        check_count("n", size)
        check_count("seed", seed, least=0)
        if min(size, len(column.run)) > MAX_SAMPLE or seed >= 10**11:
            raise UsageError(f"A review takes at most {MAX_SAMPLE:,} rows, and a seed of up to 11 digits.")
        if column.rows is None:
            raise UsageError(_NO_TEXT)
        if not column.run:
            raise UsageError("The map has run no row, so there is nothing to review.")
        review = cls(column, _writable(sheets.checked_path(path)), prompt)
        review._draw(size, seed)
        return review

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return (
            f"A random sample of the {plural(len(self.column.run), 'row')} is in {self.path.name}. Fill in its column "
            f'"{self._heading}", or run this cell in a notebook, after %load_ext squilla_nb, to label it there.'
        )

    def _draw(self, size: int, seed: int) -> None:
        column = self.column
        assert column.rows is not None
        is_new = not (self.path.exists() and self.path.stat().st_size)
        sheet = Sheet(self.path, [ROW, TEXT, self._heading, ID, SEED]) if is_new else Sheet.read(self.path)
        held = set(self._finder.positions_in(sheet)) - {None}
        if sheet.place_of(SEED) is None or (sheet.lines and not held):
            raise UsageError(f"{self.path.name} is not a review of these rows. It is left as it is; name a new file.")
        if others := set(map(seed_in, sheet.cells(SEED))) - {seed, None}:
            raise UsageError(
                f"{self.path.name} was drawn with seed={others.pop()}. Give that seed, or name a new file."
            )
        self._order = {position: place for place, position in enumerate(drawing_order(column, seed))}
        due = [position for position in self._order if position not in held][: max(0, size - len(held))]
        for position in due:
            if column.rows.texts is None:
                raise UsageError(_NO_TEXT)
            text = clip(column.rows.texts[position], _LONGEST_TEXT).replace("\0", "") or "(no text)"
            cells = {ROW: column.name_of(position), TEXT: text, ID: column.rows.ids[position], SEED: str(seed)}
            sheet.lines.append([])
            for heading, cell in cells.items():
                sheet.set(-1, heading, cell)
        if due or sheet.place_of(self._heading) is None:
            sheet.add_column(self._heading)
            sheet.write()

    def cards(self) -> list[Card]:
        """Return the sample in the order of its draw, so that any start of it is a random sample too."""
        rows = self.column.rows
        assert rows is not None
        sheet = Sheet.read(self.path)
        cards: dict[int, Card] = {}
        lines = zip(self._finder.positions_in(sheet), sheet.cells(TEXT), sheet.cells(self._heading), strict=True)
        for at, written, label in lines:
            if at is not None and at in self._order and at not in cards:
                text = clip(rows.texts[at], _LONGEST_TEXT) if rows.texts else written
                cards[at] = Card(at, self.column.name_of(at), text, rows.pictures.get(at, ()), self._spelt(label))
        return [cards[at] for at in sorted(cards, key=self._order.__getitem__)]

    def _spelt(self, cell: str) -> str:
        try:
            return name_of(self.column.classes.read(cell)) if cell else ""
        except ValueError:
            return ""

    def save(self, position: int, label: str) -> str:
        """Write a row's label, or with "" take it out. Return it as it was written."""
        spelt = self._spelt(label.strip())
        if label.strip() and not spelt:
            raise UsageError(f'"{label}" is not a label that the answers\' type allows.')
        sheet = Sheet.read(self.path)
        numbers = [number for number, at in enumerate(self._finder.positions_in(sheet)) if at == position]
        if not numbers:
            raise UsageError(f"{self.path.name} no longer has that row. Run this cell again.")
        sheet.set(numbers[0], self._heading, spelt)
        sheet.write()
        return spelt

    def disagreements(self) -> list[tuple[Card, str | None]]:
        """Return each labelled row on which the model differs, with the model's label, or None if it gave none."""
        answers = self.column.answers
        pairs = [(card, name_of(answers[card.position]) if card.position in answers else None) for card in self.cards()]
        return [(card, answer) for card, answer in pairs if card.label and card.label != answer]


def _writable(path: Path) -> Path:
    """Return the path, unless a link would lead the write elsewhere, as one in a cloned folder may."""
    real = Path(os.path.realpath(path))
    here = Path.cwd()
    leaves_the_folder = Path(os.path.abspath(path)).is_relative_to(here) and not real.is_relative_to(here.resolve())
    if _system.is_link(path) or leaves_the_folder:
        raise UsageError(f"{path} leads through a link to {real}. If you mean that file, give that path.")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise UsageError(f'A review is saved as CSV, so name it as in "{path.stem or "checked"}.csv".')
    return path
