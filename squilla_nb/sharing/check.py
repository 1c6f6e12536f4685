"""Finds what a saved notebook should not be shared or committed with."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..features.masking import MASK, Masker
from ..features.people import IDENTIFIER, WITHHELD, identifies_people
from ..features.people_in_text import without_personal_columns
from ..text import one_line, visible
from .contents import METADATA, Content, contents_of, json_content
from .notebook_file import SavedCell, SavedNotebook, as_object
from .secrets import masker_for
from .turns import SavedTurn, turns_of

_NOTES = ("unsourced", "code", "pairing")  # the kinds that fail nothing
_FRACTIONS = re.compile(r"(?:-?\d{1,4}\.\d+ ?)*+")
ALLOW_TAG = "squilla-allow-{}"  # with "secret" or "people", the tag of a cell whose author has looked at it
_NEXT_STEPS = {
    "stale": "Renew the answer, and save",
    "failed": "Run it again, or delete it",
    "unanswered": "Run it and save, or delete it",
}


@dataclass(frozen=True)
class Finding:
    """One thing that was found. Its message holds no secret, and no value that identifies someone."""

    cell: int | None  # None for the notebook's own metadata
    kind: str  # a turn's standing, "secret", "people", or one of the notes
    message: str

    @property
    def is_problem(self) -> bool:
        return self.kind not in _NOTES

    def line(self, name: object) -> str:
        place = f"cell {self.cell}" if self.cell else "metadata"
        label = self.kind if self.is_problem else "note"
        return visible(f"{name}: {place}: {label}: {self.message}")


def check(notebook: SavedNotebook) -> list[Finding]:
    """Return the findings, by cell. Raises UsageError if a record can't be read."""
    masker = masker_for(notebook)
    turns = turns_of(notebook)
    found = [*unfit_turns(turns, masker), *_notes(notebook, turns), *_about_pairing(notebook, turns)]
    found += _private_values(None, [json_content(METADATA, notebook.metadata)], masker)
    for cell in notebook.cells:
        found += private_in(cell, contents_of(cell), masker)
    return sorted(found, key=lambda finding: finding.cell or 0)


def private_in(cell: SavedCell, contents: Iterable[Content], masker: Masker) -> list[Finding]:
    """Return the findings of secrets and of people in these contents of a cell, but for those that its tags allow."""
    found = _private_values(cell.number, contents, masker)
    return [finding for finding in found if ALLOW_TAG.format(finding.kind) not in cell.tags]


def unfit_turns(turns: Iterable[SavedTurn], masker: Masker) -> Iterator[Finding]:
    """Yield a finding for each turn that is stale, failed or unanswered."""
    for turn in turns:
        if turn.standing in _NEXT_STEPS:
            prompt = one_line(IDENTIFIER.sub(WITHHELD, masker(turn.magic.prompt)), 50)
            reason = one_line(IDENTIFIER.sub(WITHHELD, masker(turn.reason)), 200).rstrip(".")
            yield Finding(turn.cell.number, turn.standing, f'"{prompt}": {reason}. {_NEXT_STEPS[turn.standing]}.')


def _notes(notebook: SavedNotebook, turns: Sequence[SavedTurn]) -> Iterator[Finding]:
    lines_in_cells = {line.strip() for cell in notebook.cells for line in cell.source.split("\n")}
    for turn in turns:
        if turn.output is None or turn.standing == "undone":
            continue
        if turn.output.unsourced:
            numbers = one_line(", ".join(turn.output.unsourced), 200)
            yield Finding(turn.cell.number, "unsourced", f"Not found in any output: {numbers}")
        lines = (line.strip() for code in turn.code() for line in code.split("\n"))
        if any(line and line not in lines_in_cells for line in lines):
            message = "The agent's code stands only in the output, so clearing that would lose it."
            yield Finding(turn.cell.number, "code", message)


def _about_pairing(notebook: SavedNotebook, turns: Sequence[SavedTurn]) -> Iterator[Finding]:
    """Yield a note for each prompt that would not survive in a paired file, where jupytext takes it for Python."""
    settings = as_object(notebook.metadata.get("jupytext"))
    formats = str(settings.get("formats") or "myst")
    splits = re.search(r"\bpy\b", formats) and "agent" not in str(settings.get("custom_cell_magics"))
    for turn in turns:
        prompt = turn.magic.prompt if turn.magic.parts else ""
        if "myst" not in formats and any(prompt.count(quote * 3) % 2 for quote in "\"'"):
            advice = "jupytext would join the next cells to this one. Close the triple quote in its prompt."
            yield Finding(turn.cell.number, "pairing", advice)
        elif splits and re.search(r"(?m)^# ?%%", prompt):
            advice = 'jupytext would split this prompt at "# %%". Set its option custom_cell_magics = "agent".'
            yield Finding(turn.cell.number, "pairing", advice)


def _private_values(cell: int | None, contents: Iterable[Content], masker: Masker) -> Iterator[Finding]:
    """Yield at most one finding for a cell's secrets, and one for its values that identify people."""
    secrets: dict[str, None] = {}
    people: dict[str, None] = {}
    labels: set[str] = set()
    columns: dict[str, None] = {}
    for content in contents:
        masked = masker(content.text)
        if masked != content.text:
            secrets[content.where] = None
            labels |= set(Counter(MASK.findall(masked)) - Counter(MASK.findall(content.text)))
        personal = [name for table in content.tables for name in _personal_columns(table)]
        columns |= dict.fromkeys(filter(None, personal))
        if personal or (content.where not in people and _identifies_someone(masked, content.may_print_tables)):
            people[content.where] = None
    if secrets:
        what = ", ".join(f"the value of {label}" if label[0] == "$" else f"a {label}" for label in sorted(labels))
        advice = "Take it out, and replace it if it has been shared"
        yield Finding(cell, "secret", f"What looks like {what or 'a secret'} is in {_listed(secrets)}. {advice}.")
    if people:
        named = f" ({one_line(masker(', '.join(columns)), 100)})" if columns else ""
        advice = "Take them out" + (f', or tag the cell "{ALLOW_TAG.format("people")}"' if cell else "")
        yield Finding(cell, "people", f"Values that identify people{named} are in {_listed(people)}. {advice}.")


def _personal_columns(table: dict[str, list[str]]) -> list[str]:
    """Return the names of the columns that identify people. A name that is itself such a value is left blank."""
    values = {name: [value for value in column if value != WITHHELD] for name, column in table.items()}
    texts = {name: column for name, column in values.items() if not _FRACTIONS.fullmatch(" ".join(column))}
    names = (name for name, column in texts.items() if identifies_people(name, column, table))
    return ["" if IDENTIFIER.search(name) else name for name in names]


def _identifies_someone(text: str, may_print_tables: bool) -> bool:
    if IDENTIFIER.search(text):
        return True
    return may_print_tables and "\n" in text and without_personal_columns(text) != text


def _listed(places: Iterable[str]) -> str:
    *others, last = places
    return f"{', '.join(others)} and {last}" if others else last
