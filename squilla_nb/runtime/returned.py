"""Reads the objects in a tool's result that JSON has no form for: frames, pictures, charts and rich displays."""

import csv
import io
import re
from typing import Any

from ..text import plural
from ..text.outputs import readable
from ..types.images import MAX_PER_RESULT, picture_of
from ..types.messages import Image

MAX_ROWS, MAX_COLUMNS = 1_000, 100  # of a frame
_ONLY_AN_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+>")
_REPRS = {"text/markdown": "markdown", "text/html": "html", "text/latex": "latex", "application/json": "json"}


def as_str(value: object) -> str:
    """Return str(value). Raises TypeError if that is only an address."""
    return _checked(str(value), value)


def _checked(text: str, value: object) -> str:
    if _ONLY_AN_ADDRESS.fullmatch(text):
        raise TypeError(f"{type(value).__name__} has no text form")
    return text


class ObjectReader:
    """Reads one result's objects as text, and collects their pictures."""

    def __init__(self) -> None:
        self.images: list[Image] = []

    def text_of(self, value: Any) -> str:
        from ..text import charts  # slow to import, and most tools return no objects

        if table := _table(value):
            return table
        if charts.matplotlib.figure_of(value) is None and (chart := charts.described(value, detailed=True)):
            return chart
        name = type(value).__name__
        if image := picture_of(value, f"a {name} that the tool returned"):
            if len(self.images) == MAX_PER_RESULT:
                return f"[{name}, left out: a result may have {MAX_PER_RESULT} pictures]"
            self.images.append(image)
            return f"[{name}, attached as picture {len(self.images)}]"
        return _checked(readable(bundle), value) if len(bundle := _bundle_of(value)) > 1 else as_str(value)


def _bundle_of(value: Any) -> dict[str, Any]:
    bundle = {"text/plain": str(value)}
    for kind, name in _REPRS.items():
        if hasattr(type(value), f"_repr_{name}_") and (data := getattr(value, f"_repr_{name}_")()):
            bundle[kind] = data[0] if isinstance(data, tuple) else data
    return bundle


def _table(value: Any) -> str:
    """Return a pandas or Polars frame or series as CSV, with what is left out. Return "" for any other value."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    library = next((name for name in ("pandas", "polars") if kinds & {(name, "DataFrame"), (name, "Series")}), None)
    if library is None:
        return ""
    frame = value.to_frame() if (library, "Series") in kinds else value
    if library == "pandas":
        index = frame.index
        is_numbered = type(index).__name__ == "RangeIndex" and (index.name, index.start, index.step) == (None, 0, 1)
        text = frame.iloc[:MAX_ROWS, :MAX_COLUMNS].to_csv(index=not is_numbered, lineterminator="\n")
    else:  # Polars' own writer refuses lists and durations
        part, lines = frame[:MAX_ROWS, :MAX_COLUMNS], io.StringIO()
        csv.writer(lines, lineterminator="\n").writerows([part.columns, *part.rows()])
        text = lines.getvalue()
    rows, columns = frame.shape
    cuts = [f"{MAX_ROWS:,} rows"] * (rows > MAX_ROWS) + [f"{MAX_COLUMNS} columns"] * (columns > MAX_COLUMNS)
    extent = f"only the first {' and '.join(cuts)} are here" if cuts else "whole"
    return f"{text}[{plural(rows, 'row')} × {plural(columns, 'column')} as CSV; {extent}]"
