"""The document and its cells."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...journal.record import MARKER, STALE_MARKER, CellMark, privacy_of
from ...text import as_on_screen, charts, clip, encodable, one_line, paragraphs, turn_source
from ...text.outputs import of_cell
from ...text.turn_source import DamagedCell, TurnSource
from ...types.errors import ToolError
from ...types.images import MEDIA_TYPES
from ...types.messages import Display
from .request import ExecuteRequest

KEPT_TEXT = 40_000  # characters of a cell's outputs; far more than is sent, so a key split by this cut is never sent
_SHORT_ID = 8
_REMEMBERED = 8_192  # sources whose analysis is kept, since each magic makes all the cells anew
_CUT_BY_LINK = "\n[…]\n"
_AGENT_MAGIC = re.compile(r"^[ \t]*(?:[\w.]+ *= *)?%%?agent\b", re.MULTILINE)
_COMMAND = re.compile(r"^[ \t]*%squilla[ \t]+(\w+)[ \t]*([^#\n]*)", re.MULTILINE)
_AGENT_CELL = r"\s*(?:#.*\n\s*)*(?:%%(?:time|capture).*\n\s*)?%%agent\b"
_ONLY_OURS = re.compile(_AGENT_CELL + r"[\s\S]*|(\s*+(%(agent|squilla)\b|%\w*load_ext squilla_nb|#).*+)*+\s*")

Origin = Literal["link", "file", "log"]


@functools.lru_cache(maxsize=_REMEMBERED)
def is_only_ours(source: str) -> bool:
    """Whether this code holds nothing but our magics and comments."""
    return bool(_ONLY_OURS.fullmatch(source))


@functools.lru_cache(maxsize=_REMEMBERED)
def _turn_in(source: str) -> TurnSource | None:
    try:
        return turn_source.of_cell(source)
    except DamagedCell:
        return None


@functools.lru_cache(maxsize=_REMEMBERED)
def asks_the_agent(source: str) -> bool:
    return "%agent" in source and bool(_AGENT_MAGIC.search(source))


def same_source(one: str, other: str) -> bool:
    return one == other or normalised(one) == normalised(other)


def normalised(source: str) -> str:
    return source.replace("\r\n", "\n").strip()


@dataclass(frozen=True)
class Outputs:
    text: str = ""
    error: str = ""
    error_type: str = ""
    pictures: int = 0
    displays: tuple[Display, ...] = field(default=(), compare=False)  # the pictures, where they are at hand
    has_chart: bool = field(default=False, compare=False)  # its text describes one
    plain: str = field(default="", compare=False)  # its plain text alone, where earlier releases found numbers
    is_brief: bool = field(default=False, compare=False)  # the link has left out some of its content


@dataclass(eq=False)
class CellRun:
    """A cell's latest run in this kernel. Times are seconds since 1970."""

    key: str  # the front end's id for the cell, or one of ours
    source: str
    count: int | None
    request: ExecuteRequest
    began: float
    first_began: float  # of the cell's first run
    ended: float | None = None
    earlier_sources: tuple[str, ...] = ()
    outputs: Outputs = Outputs()
    mark: CellMark | None = None  # digests of what it gave, once it has ended, by the rules of version 1
    output_digest: str = ""  # by those of version 3; empty where its output is not known
    as_cell: "Cell | None" = field(default=None, repr=False)  # for the documents whose snapshot lacks it


Run = CellRun  # its name in the turns that were pickled with release 0.2.0


@dataclass(frozen=True)
class ShownRecord:
    """The record of a turn that a cell's output holds."""

    id: str
    privacy: str
    stale: bool


@dataclass(frozen=True, eq=False)
class Cell:
    id: str
    kind: str  # "code", "markdown" or "raw"
    source: str
    count: int | None = None
    outputs: Outputs = Outputs()
    records: tuple[ShownRecord, ...] = ()
    editable: bool = True
    deletable: bool = True
    mark: Mapping[str, Any] = field(default_factory=dict)  # our metadata, on a cell that a turn wrote
    id_is_made_up: bool = False  # neither the front end nor the file gave one
    run: CellRun | None = None
    tags: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, cell: Any, fallback_id: str, limit: int = KEPT_TEXT) -> "Cell":
        """Read a cell as an .ipynb file holds it. Raises one of `DAMAGE` if it is not one."""
        metadata, outputs, count = cell.get("metadata", {}), cell.get("outputs", ()), cell.get("execution_count")
        mark, editable = metadata.get("squilla"), metadata.get("editable") is not False
        id = cell.get("id") or metadata.get("id")  # Colab keeps it in the metadata
        return cls(
            str(id or fallback_id),
            str(cell["cell_type"]),
            _joined(cell["source"]).replace("\r\n", "\n"),
            count if isinstance(count, int) else None,
            _outputs_from(outputs, limit),
            tuple(_records_in(outputs)),
            editable,
            editable and metadata.get("deletable") is not False,
            mark if isinstance(mark, dict) else {},
            id_is_made_up=not id,
            tags=tuple(map(str, tags)) if isinstance(tags := metadata.get("tags"), list) else (),
        )

    @property
    def is_ours(self) -> bool:
        return self.kind == "code" and is_only_ours(self.source)

    @property
    def is_users_code(self) -> bool:
        return self.kind == "code" and not self.is_ours

    @property
    def asks_the_agent(self) -> bool:
        return self.kind == "code" and asks_the_agent(self.source)

    @property
    def turn_source(self) -> TurnSource | None:
        """Its prompt and code, if it is one whole %%agent that is not damaged."""
        return _turn_in(self.source) if self.kind == "code" else None

    @property
    def is_edited(self) -> bool:
        """Whether it has changed since it ran in this kernel."""
        return self.run is not None and not same_source(self.run.source, self.source)

    @property
    def place(self) -> str | None:
        """The id under which records know the cell: the front end's, else the saved file's, else None."""
        return (self.run and self.run.request.cell_id) or (None if self.id_is_made_up else self.id)

    def commands(self, name: str) -> list[re.Match[str]]:
        """Find each "%squilla NAME" in the cell. A match's second group is what follows the name."""
        if self.kind != "code" or "%squilla" not in self.source or re.match(_AGENT_CELL, self.source):
            return []
        return [found for found in _COMMAND.finditer(self.source) if found[1] == name]


@dataclass(frozen=True, eq=False)
class CellChange:
    """A cell that a turn added, edited or removed."""

    id: str
    before: Cell | None
    source: str | None
    after: Sequence[str] = ()  # the ids of the cells that stood above a removed one

    @property
    def verb(self) -> str:
        return "added" if self.before is None else "removed" if self.source is None else "edited"


DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def _joined(text: str | list[str]) -> str:
    return encodable(text if isinstance(text, str) else "".join(text))


def _outputs_from(outputs: Sequence[Any], limit: int) -> Outputs:
    bundles = [output["data"] for output in outputs if output.get("data")]
    displays, error, error_type = [], "", ""
    for output in outputs:
        if output["output_type"] == "error":
            error_type, traceback = str(output["ename"]), as_on_screen("\n".join(output["traceback"]))
            error = encodable(paragraphs(f"{error_type}: {output['evalue']}", traceback.lstrip("-\n")))
    for data in bundles:
        if kind := next((kind for kind in MEDIA_TYPES if kind in data), None):
            displays.append(Display({kind: _joined(data[kind]), "text/plain": _joined(data.get("text/plain", kind))}))
    at_hand = tuple(display for display in displays if all(display.data.values()))
    text, has_chart = of_cell(outputs), any(map(charts.is_in, bundles))
    is_brief = _CUT_BY_LINK in text or any("" in data.values() for data in bundles)
    return Outputs(
        clip(text, limit), clip(error, limit), error_type, len(displays), at_hand, has_chart, is_brief=is_brief
    )


def _records_in(outputs: Sequence[Any]) -> Iterator[ShownRecord]:
    for metadata in (output.get("metadata") or {} for output in outputs):
        if isinstance(record := metadata.get(MARKER), dict):
            yield ShownRecord(str(record.get("id")), privacy_of(record), metadata.get(STALE_MARKER) is True)


@dataclass(frozen=True, eq=False)
class Document:
    """The notebook's cells in order, seen from the one that is running, whose index is `here`."""

    cells: Sequence[Cell]
    here: int
    origin: Origin
    as_of: float = 0  # when the link or the file showed it like this; the log never shows the whole notebook
    path: Path | None = None
    deleted: frozenset[str] = frozenset()  # the ids that the front end has reported deleted

    @property
    def running(self) -> Cell:
        return self.cells[self.here]

    @property
    def above(self) -> Sequence[Cell]:
        return self.cells[: self.here]

    @property
    def below(self) -> Sequence[Cell]:
        return self.cells[self.here + 1 :]

    @property
    def code_above(self) -> Cell | None:
        """The nearest cell above that holds code of the user's."""
        return next((cell for cell in reversed(self.above) if cell.is_users_code), None)

    @property
    def last_run(self) -> Cell | None:
        """The user's cell that ran last."""
        ended = [(cell.run.began, index) for index, cell in enumerate(self.cells) if cell.run and cell.run.mark]
        return self.cells[max(ended)[1]] if ended else None

    @property
    def has_ids(self) -> bool:
        return self.origin != "log" or any(cell.place for cell in self.cells)

    def seen_from(self, index: int) -> "Document":
        return dataclasses.replace(self, here=index)

    def position(self, cell: Cell) -> int:
        """Return the cell's number, counting from 1."""
        return self.cells.index(cell) + 1

    def position_of(self, id: str) -> int | str:
        """Return the number of the cell with this id, or the id if the cell is not there."""
        return self.position(cell) if (cell := self.get(id)) else id

    def get(self, id: str | None) -> Cell | None:
        return self._by_id.get(id or "")

    def shows_gone(self, id: str) -> bool:
        """Whether the cell is known to have been deleted. One that the log has not met may simply not have run."""
        return self.get(id) is None and (self.origin != "log" or id in self.deleted)

    def short_id(self, cell: Cell) -> str:
        """Return the start of the cell's id that the model is told."""
        start = cell.id[:_SHORT_ID]
        return start if self._starts[start] == 1 and len(cell.id) > 2 * _SHORT_ID else cell.id

    def named(self, start: str) -> Cell:
        """Return the cell whose id is this, or starts with it. Raises ToolError unless there is exactly one."""
        start = start.strip()
        found = [cell] if (cell := self.get(start)) else [c for c in self.cells if start and c.id.startswith(start)]
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(cell.id for cell in found[:10])
            raise ToolError(f'"{start}" is the start of {len(found):,} ids: {ids}. Give more of it.')
        number = int(digits[1]) if (digits := re.fullmatch(r"(?:cell )?(\d{1,6})", start, re.IGNORECASE)) else 0
        hint = (
            f" Cell {number} has the id {self.short_id(self.cells[number - 1])}."
            if 0 < number <= len(self.cells)
            else ""
        )
        raise ToolError(
            f'No cell has the id "{one_line(start, 80)}". It may have been deleted. Use an id from the outline.{hint}'
        )

    @functools.cached_property
    def _by_id(self) -> dict[str, Cell]:
        return {id: cell for cell in reversed(self.cells) for id in (cell.place, cell.id) if id}

    @functools.cached_property
    def _starts(self) -> Counter[str]:
        return Counter(cell.id[:_SHORT_ID] for cell in self.cells)
