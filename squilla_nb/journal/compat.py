"""Reads the records of earlier releases.

None of this may change, or the digests that users have stored would no longer match.
"""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from .dependencies import Dependency
from .record import CellMark, Record, validator


def read_record(data: bytes) -> Record:
    """Parse a turn's record of any format. It may come from anyone. Raises ValueError if it is damaged."""
    record = Record.from_json(data)
    if (stored := json.loads(data).get("depends")) is None:
        return record
    depends: _Depends = validator(_Depends).validate_python(stored)
    found = [*_settings(depends), *(_of_format_3(depends) if record.rules >= 3 else _of_formats_1_and_2(depends))]
    return dataclasses.replace(record, dependencies=tuple(found), error=depends.cell.error if depends.cell else None)


@dataclass(frozen=True)
class _Depends:
    """What formats 1 to 3 hold in place of dependencies."""

    instructions: str = ""
    cell: CellMark | None = None
    variables: dict[str, str] = field(default_factory=dict)
    effort: str | None = None
    extra_body: str | None = None
    address: str | None = None
    used: dict[str, str] | None = None
    read_above: tuple[str, ...] | None = None
    files: dict[str, str] | None = None
    values: dict[str, str] | None = None
    numbers: dict[str, str] | None = None


def _settings(depends: _Depends) -> Iterator[Dependency]:
    for name in ("instructions", "effort", "extra_body", "address"):
        if value := getattr(depends, name):
            yield Dependency("setting", name, value)


def _of_formats_1_and_2(depends: _Depends) -> Iterator[Dependency]:
    yield from (Dependency("old variable", name, found) for name, found in depends.variables.items())
    if (cell := depends.cell) and cell.output:
        yield Dependency("old output", cell.code, cell.output, cell.id)


def _of_format_3(depends: _Depends) -> Iterator[Dependency]:
    for name, found in (depends.used or {}).items():
        yield Dependency("variable above" if name in (depends.read_above or ()) else "variable", name, found)
    yield from (Dependency("named variable", name, found) for name, found in depends.variables.items())
    yield from (Dependency("named file", name, found) for name, found in (depends.files or {}).items())
    yield from (Dependency("value", name, found) for name, found in (depends.values or {}).items())
    if (cell := depends.cell) and cell.code:
        yield Dependency("code above", cell.code, cell.code, cell.id)
        yield from [Dependency("output above", cell.code, cell.output, cell.id)] if cell.output else []
    for number, key in (depends.numbers or {}).items():
        kind, place, check = [*key.split(" "), "", ""][:3]
        if kind == "turn":
            yield Dependency("number in turn", number, check, place)
        else:
            yield Dependency("number in cell" if kind == "cell" else "number in variable", number, check, place)
