"""The CSV of a review. It is read however a spreadsheet has saved it, and written so that none runs its text."""

import csv
import io
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ...text import textfile
from ...tools.files.writing import write_atomically
from ...types.errors import UsageError

MAX_SIZE = 50_000_000  # bytes
ROW, TEXT, LABEL, ID, SEED = "row", "text", "label", "id", "seed"
OWN_LABELS = "Name another file, or give labels of your own as a Series on the items' index."
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 10
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def column_for(field: str | None) -> str:
    """Return the heading of the column that holds a field's labels."""
    if field is None:
        return LABEL
    return f"{field}_{LABEL}" if field.casefold() in (ROW, TEXT, ID, SEED) else field


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f'Give the path of a CSV, such as "checked.csv", not {path!r:.40}.')
    return Path(path).expanduser().absolute()


@dataclass
class Sheet:
    """A table of text. It keeps the separator, the order of the lines, and any columns that people have added."""

    path: Path
    headings: list[str]
    lines: list[list[str]] = field(default_factory=list)
    separator: str = ","
    above: list[list[str]] = field(default_factory=list)  # such as a title

    @classmethod
    def read(cls, path: Path) -> "Sheet":
        text = _text_of(path)
        for skipped, separator in itertools.product(range(_LINES_ABOVE_HEADER), _SEPARATORS):
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
            try:
                *above, headings = list(itertools.islice(reader, skipped + 1)) or [[]]
            except csv.Error:
                continue
            if len(headings) > 1 and {ROW, ID} & {heading.strip().casefold() for heading in headings}:
                break
        else:
            raise UsageError(f'{path.name} has no column "{ID}" or "{ROW}", so it is not from review(). {OWN_LABELS}')
        try:
            lines = [list(map(_unguarded, line)) for line in reader if any(cell.strip() for cell in line)]
        except csv.Error as error:
            raise UsageError(f"{path.name} is damaged at line {reader.line_num} ({error}). Mend that line.") from None
        titles = [list(map(_unguarded, line)) for line in above if not "".join(line).lower().startswith("sep=")]
        return cls(path, list(map(_unguarded, headings)), lines, separator, titles)

    def place_of(self, heading: str) -> int | None:
        places = [at for at, own in enumerate(self.headings) if own.strip().casefold() == heading.casefold()]
        if len(places) > 1:
            raise UsageError(f'{self.path.name} has {len(places)} columns named "{heading}". Rename all but one.')
        return places[0] if places else None

    def cells(self, heading: str) -> list[str]:
        """Return a column, with "" where a line or the whole sheet lacks it."""
        place = self.place_of(heading)
        return [line[place].strip() if place is not None and place < len(line) else "" for line in self.lines]

    def add_column(self, heading: str) -> int:
        """Return a column's place, after adding it if it is missing."""
        place = self.place_of(heading)
        if place is None:
            place = max(map(len, [self.headings, *self.lines]))
            self.headings += [""] * (place - len(self.headings)) + [heading]
        return place

    def set(self, number: int, heading: str, cell: str) -> None:
        place = self.add_column(heading)
        line = self.lines[number]
        line += [""] * (place + 1 - len(line))
        line[place] = cell

    def write(self) -> None:
        """Replace the file. Every cell is quoted, so that no other separator can split one into a formula."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.separator, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for line in [*self.above, self.headings, *self.lines]:
            writer.writerow([*map(_guarded, line), *[""] * (len(self.headings) - len(line))])
        data = text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel takes it for another encoding
        if len(data) > MAX_SIZE:
            raise UsageError(f"{self.path.name} would be over {MAX_SIZE // 10**6} MB. Draw fewer rows.")
        try:
            write_atomically(self.path, data)
        except OSError as error:
            advice = "If a spreadsheet has it open, close it there."
            raise UsageError(f"{self.path.name} can't be written ({error.strerror}). {advice}") from None


def _text_of(path: Path) -> str:
    try:
        if not path.is_file():
            raise UsageError(f"There is no file {path}. Make it with review().")
        if path.stat().st_size > MAX_SIZE:
            raise UsageError(f"{path.name} is over {MAX_SIZE // 10**6} MB. Keep only its labelled rows.")
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path.name} can't be read ({error.strerror}).") from None
    encoding = textfile.sniff(data)
    if encoding is None:
        raise UsageError(f"{path.name} is {textfile.binary_kind(data)}. Save it as CSV.")
    return encoding.decode(data).removeprefix("\ufeff")


def _guarded(cell: str) -> str:
    """Return a cell with the apostrophe that tells a spreadsheet that it is text, where one is needed."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
