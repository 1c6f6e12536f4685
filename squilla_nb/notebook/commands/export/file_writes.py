"""Writes a call of write_file or edit_file as Python, where other code needs that file."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from ....types.messages import Call, every_call
from ...document.cells import Document
from ...session import Session

TOOLS = ("write_file", "edit_file")


def is_needed(call: Call, session: Session, document: Document) -> bool:
    """Return whether a cell below, or the code of any turn, names the file or was seen to read it."""
    path = PurePath(str(call.arguments["path"]))
    name = re.escape(path.name)
    pattern = rf"\b{name}|\b(?:import|from) [\w., ]*\b{re.escape(path.stem)}\b" if path.suffix == ".py" else name
    return any(re.search(pattern, text) for text in _possible_readers(session, document))


def _possible_readers(session: Session, document: Document) -> Iterator[str]:
    yield from (cell.source for cell in document.below if cell.is_users_code)
    for entry, turn in session.book.finished():
        if entry.undone:
            continue
        yield from (str(call.arguments.get("code")) for call in every_call(turn) if call.name == "run_python")
        for then in entry.record.every_call if entry.record else ():
            yield from then.effect.files_read if then.name == "run_python" and then.effect else ()


def as_python(call: Call) -> str:
    given = call.arguments
    lines = ["import pathlib", "", f"_file = pathlib.Path({str(given['path'])!r}).expanduser()"]
    if call.name == "write_file":
        content = "".join(f"    {line!r}\n" for line in str(given["content"]).splitlines(keepends=True) or [""])
        lines.append("_file.parent.mkdir(parents=True, exist_ok=True)")
        lines.append(f"_ = _file.write_text(\n{content.rstrip()},\n    encoding='utf-8',\n)")
    else:
        old, new = str(given["old"]), str(given["new"])
        lines.append("_text = _file.read_text(encoding='utf-8')")
        lines.append(f"if {new!r} not in _text:" if old in new else f"if {old!r} in _text:")  # so it is done once
        lines.append(f"    _file.write_text(_text.replace({old!r}, {new!r}), encoding='utf-8')")
    return "\n".join(lines)
