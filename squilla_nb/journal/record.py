"""The record of one finished turn. docs/replay.md describes the format; what was stored must open for good."""

import dataclasses
import functools
import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.images import MEDIA_TYPES
from ..core.messages import CallStatus, Image, Usage

VERSION = 1
MARKER = "squilla_record"  # the key that holds the version, and the key in an output's metadata
MAX_IN_OUTPUT = 1_000_000  # bytes


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class RecordedCall:
    """Times are milliseconds into the turn. `arguments` is JSON text, so that no editor reorders or rounds it."""

    id: str
    name: str
    arguments: str
    status: CallStatus
    result: str
    started: int | None = None
    ended: int | None = None
    digest: str | None = None  # of the whole result, less its addresses and timings
    replay: Literal["run", "recorded", "never"] = "recorded"  # "never" holds whatever the tool declares later
    approved: bool = False
    file: str | None = None  # the name of the one that it read or wrote, with its hashes
    before: str | None = None
    after: str | None = None
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Said:
    """A message between replies: the user's steering, or a warning of ours."""

    text: str
    steered: bool = False


@dataclass(frozen=True)
class RecordedRound:
    text: str
    started: int
    ended: int
    calls: tuple[RecordedCall, ...] = ()
    then: tuple[Said, ...] = ()


@dataclass(frozen=True)
class CellMark:
    """The cell that ran just before a turn, as digests. `output` is empty where it is not known."""

    id: str | None
    code: str
    output: str
    error: str | None = None


@dataclass(frozen=True)
class Depends:
    instructions: str = ""
    cell: CellMark | None = None
    variables: dict[str, str] = field(default_factory=dict)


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
    first: tuple[Said, ...] = ()
    depends: Depends = field(default_factory=Depends)
    private: bool = False  # whether each result was approved before the model saw it
    folder: str | None = None  # the working directory, where arguments mention it
    signatures: tuple[str, ...] = ()

    @property
    def calls(self) -> list[RecordedCall]:
        return [call for round in self.rounds for call in round.calls]

    def as_json(self) -> dict[str, Any]:
        return {MARKER: VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, data: bytes) -> "Record":
        """Raises ValueError for one that is damaged. It may be anyone's, so its shape is checked."""
        record: Record = _adapter().validate_json(data)
        whole = record.rounds and all(round.calls or round.then for round in record.rounds[:-1])
        if not whole or not re.fullmatch(r"\w+", record.id):
            raise ValueError("its rounds or its id are not whole")
        if not all(isinstance(json.loads(call.arguments), dict) for call in record.calls):
            raise ValueError("a call's arguments are not an object")
        if any(image.media_type not in MEDIA_TYPES for call in record.calls for image in call.images):
            raise ValueError("an image is no picture")  # it would be displayed as whatever it claims to be
        return record


def encoded(data: dict[str, Any]) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


@functools.cache
def _adapter() -> Any:
    import pydantic

    return pydantic.TypeAdapter(Record)
