"""The record of a turn. docs/record-format.md has the format; old ones must always stay readable."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..types.images import MEDIA_TYPES
from ..types.messages import CallStatus, Image, Usage
from .dependencies import Dependency, DependencyKind
from .effect import Effect

VERSION = 4  # of the format
RULES = 4  # the version whose rules make a new record's digests
# How results are written for the model. In 1, a display was one line of its plain text, and a tool's frame its str().
# In 2, fewer secrets were masked, and summaries gave examples of every column.
RENDERING = 3
MARKER = "squilla_record"  # the key that holds the version, and the key in an output's metadata
STALE_MARKER = "squilla_stale"  # in the metadata of an output that shows a stale answer
TURNS_NAMED = 8  # of those that a turn saw, the latest; naming all would make each record longer than the last
MAX_IN_OUTPUT = 1_000_000  # bytes


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def storable_cell_id(id: str) -> str:
    """Return a front end's id for a cell without any path in it. VS Code's is a URI that holds the notebook's."""
    return digest(id)[:16] if "/" in id or ":" in id else id


def privacy_of(record: dict[str, Any]) -> str:
    """Return the privacy level that a record's JSON shows. Before version 3, the two lower ones look alike."""
    level = (record.get("notebook") or {}).get("privacy")
    return level if level in ("schema", "none") else "schema" if record.get("private") is True else "samples"


@dataclass(frozen=True)
class RecordedCall:
    """A recorded tool call. Times are ms into the turn. `arguments` is JSON text, so editors can't reformat it."""

    id: str
    name: str
    arguments: str
    status: CallStatus
    result: str
    started: int | None = None
    ended: int | None = None
    digest: str | None = None  # of the whole result, less its addresses and timings
    replay: Literal["run", "recorded", "never"] = "recorded"  # "never" overrides the tool's current policy
    approved: bool = False
    file: str | None = None  # the name of the file that it read or wrote; `before` and `after` are its hashes
    before: str | None = None
    after: str | None = None
    images: tuple[Image, ...] = ()
    order: tuple[int, int] | None = None  # sequence numbers of its start and end, across concurrent turns
    key: str | None = None  # of the sub-agent whose turn it started
    child: "Record | None" = None
    reads: tuple[str, ...] | None = None  # the variables that its code needs
    looks: bool | None = None  # its code changed nothing
    cell_id: str | None = None  # of the cell in which its code now stands
    offered: int | None = None  # when its code was offered as a cell whose id we can't know, in ms since 1970
    effect: Effect | None = None
    abridged: bool = False  # the middle of its result is only in its author's journal


@dataclass(frozen=True)
class Remark:
    """A message between replies: the user's steering, or a warning of ours."""

    text: str
    steered: bool = False


@dataclass(frozen=True)
class RecordedRound:
    text: str
    started: int
    ended: int
    calls: tuple[RecordedCall, ...] = ()
    then: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class CellMark:
    """The cell that ran just before a turn, as digests. `output` is empty where it is not known."""

    id: str | None
    code: str
    output: str
    error: str | None = None


@dataclass(frozen=True)
class Home:
    """The notebook in which a record was made: its file's name, and the ids of its first cells."""

    name: str
    cells: tuple[str, ...] = ()


@dataclass(frozen=True)
class NewCell:
    kind: str
    source: str


@dataclass(frozen=True)
class CellEdit:
    """A cell that a turn added, edited or deleted, with the digests of its source. None stands for no cell."""

    id: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class InNotebook:
    """What a turn of the magics did to its notebook."""

    privacy: str = "samples"
    cells: tuple[str, ...] = ()  # the ids of those that it wrote, deleted or proposed to replace
    owned: tuple[str, ...] = ()  # the variables that those cells make or change
    unplaced: tuple[NewCell, ...] = ()  # written when the page did not answer
    edits: tuple[CellEdit, ...] = ()


@dataclass(frozen=True)
class InCell:
    """Says that a turn's code stands in its own cell."""

    digest: str  # that of the cell's first divider
    line: str = ""  # the flags of its magic


@dataclass(frozen=True)
class Record:
    id: str
    time: int  # milliseconds since 1970
    question: str
    model: str
    prompt: str
    rounds: tuple[RecordedRound, ...]
    cell: str | None = None
    after: tuple[str, ...] = ()
    label: str = ""
    caveat: str | None = None
    cut_short: str | None = None
    usage: Usage = field(default_factory=Usage)
    first: tuple[Remark, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    error: str | None = None  # a digest of the one that the cell before it had raised
    private: bool = False  # whether each result was approved before the model saw it
    folder: str | None = None  # the working directory, where arguments mention it
    signatures: tuple[str, ...] = ()
    failure: str | None = None  # why a sub-agent's or an item's turn did not finish
    notebook: InNotebook | None = None
    home: Home | None = None
    rendering: int = 1  # how its calls' results were rendered, and so are again in a replay
    rules: int = 1  # the version whose rules made its digests
    in_cell: InCell | None = None
    replaces: str | None = None  # the digest of older code that its cell still holds
    one_off: bool = False  # an unattended run renewed it, so it serves only the notebook that holds it

    @property
    def calls(self) -> list[RecordedCall]:
        return [call for round in self.rounds for call in round.calls]

    @property
    def family(self) -> list["Record"]:
        """This record and those of its sub-agents, at any depth."""
        return [self, *(record for call in self.calls if call.child for record in call.child.family)]

    @property
    def every_call(self) -> list[RecordedCall]:
        return [call for record in self.family for call in record.calls]

    def depends_on(self, *kinds: DependencyKind) -> list[Dependency]:
        return [item for item in self.dependencies if item.kind in kinds]

    def digests(self, *kinds: DependencyKind) -> dict[str, str]:
        """Return the digests of the dependencies of these kinds, by name."""
        return {item.name: item.digest for item in self.depends_on(*kinds)}

    def as_json(self) -> dict[str, Any]:
        return {MARKER: VERSION, **dataclasses.asdict(self, dict_factory=without_unused)}

    def with_calls(self, change: Callable[[RecordedCall], RecordedCall]) -> "Record":
        """Return the record with `change` applied to each call, its sub-agents' included."""

        def changed(call: RecordedCall) -> RecordedCall:
            return change(dataclasses.replace(call, child=call.child.with_calls(change)) if call.child else call)

        rounds = (dataclasses.replace(round, calls=tuple(map(changed, round.calls))) for round in self.rounds)
        return dataclasses.replace(self, rounds=tuple(rounds))

    @classmethod
    def from_json(cls, data: bytes) -> "Record":
        """Parse and validate a record, which may come from anyone. Raises ValueError if it is damaged."""
        record: Record = validator(Record).validate_json(data)
        if record.failure:
            raise ValueError("a turn that failed is never recorded")
        record.check()
        return record

    def check(self) -> None:
        for record in self.family:
            whole = (record.rounds or record.failure) and all(r.calls or r.then for r in record.rounds[:-1])
            if not whole or not re.fullmatch(r"\w+", record.id):
                raise ValueError("its rounds or its id are not whole")
        if not all(isinstance(json.loads(call.arguments), dict) for call in self.every_call):
            raise ValueError("a call's arguments are not an object")
        if any(image.media_type not in MEDIA_TYPES for call in self.every_call for image in call.images):
            raise ValueError("an image is no picture")  # it would be displayed as whatever it claims to be


_LEFT_OUT_IF_EMPTY = {
    "abridged",
    "edits",
    "one_off",
    "sign",
    "builds_on",
    *(item.name for item in dataclasses.fields(Effect)),
}
_LEFT_OUT_IF_NONE = {"order", "key", "child", "failure", "reads", "looks", "cell_id", "offered", "effect", "notebook"}
_LEFT_OUT_IF_NONE |= {"home", "error", "place", "in_cell", "replaces"}


def without_unused(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    kept = ((name, value) for name, value in fields if value or name not in _LEFT_OUT_IF_EMPTY)
    return {name: value for name, value in kept if value is not None or name not in _LEFT_OUT_IF_NONE}


@dataclass(frozen=True)
class TurnMark:
    """Says what has happened to some turns since they were recorded. `by` names the command that did it."""

    kind: str  # "undo", "keep" or "replaced"; "undone" for good, or "redone"; "renew" if stale, or found "current"
    turns: tuple[str, ...]
    time: int
    by: str | None = None
    notebook: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "turns": list(self.turns)}

    @classmethod
    def from_json(cls, data: object) -> "TurnMark | None":
        """Return the mark, or None if it is damaged."""
        try:
            mark: TurnMark = validator(TurnMark).validate_python(data)
        except ValueError:
            return None
        return mark


def encoded(data: dict[str, Any]) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


@functools.cache
def validator(kind: type) -> Any:
    import pydantic

    return pydantic.TypeAdapter(kind)
