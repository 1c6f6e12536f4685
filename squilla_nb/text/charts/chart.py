"""A chart as each library's reader gives it, and its wording."""

import itertools
import json
import numbers
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import FROM_A_SAMPLE, one_line, plural

MOST_PANELS, MOST_MARKS = 12, 20  # that are read; the others are only counted
_SAMPLED = 20_000  # values of a long list that are looked at


@dataclass
class Mark:
    """One thing that is drawn. `data` has its values, and `settings` what it is drawn with, such as a colour."""

    kind: str
    name: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Panel:
    """One pair of axes. `facts` are phrases about them, their legend and their notes."""

    title: str = ""
    facts: list[str] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    more_marks: int = 0


@dataclass
class Chart:
    library: str
    title: str = ""
    panels: list[Panel] = field(default_factory=list)
    more_panels: int = 0

    def text(self, *, detailed: bool = False, values: bool = True) -> str:
        """Describe the chart. Without `values`, give only its kinds of marks, since labels come from data too."""
        if not values:
            kinds = dict.fromkeys(mark.kind for panel in self.panels for mark in panel.marks)
            return f"{self.library} chart, {plural(len(self.panels) + self.more_panels, 'panel')}: {', '.join(kinds)}"
        is_single = len(self.panels) == 1
        title = " / ".join(filter(None, [self.title, self.panels[0].title if is_single else ""]))
        lines = [f"{self.library} chart, {f'titled {quoted(title)}' if title else 'with no title'}"]
        most_marks = MOST_MARKS if detailed else max(2, 10 // max(1, len(self.panels)))
        for number, panel in enumerate(self.panels, 1):
            indent = "  " if is_single else "    "
            lines += [] if is_single else [f"  Panel {number} {quoted(panel.title) if panel.title else ''}".rstrip()]
            lines += [indent + "; ".join(panel.facts)] if panel.facts else []
            lines += [indent + _mark_text(mark, 60 if detailed else 16) for mark in panel.marks[:most_marks]]
            if more := panel.more_marks + len(panel.marks[most_marks:]):
                lines.append(f"{indent}… {plural(more, 'more mark')}")
        return "\n".join(lines + ([f"  … {plural(self.more_panels, 'more panel')}"] if self.more_panels else []))


def quoted(text: object) -> str:
    return f'"{one_line(str(text), 120)}"'


def axis(name: str, label: object, scale: object = None, limits: Any = None, ticks: Any = None) -> str:
    """Describe an axis by its label, a scale that is not linear, its limits, and ticks that are not numbers."""
    words = [f"{name} axis {quoted(label) if label else 'unlabelled'}"]
    words += [f"{scale} scale"] if scale and scale not in ("linear", "-") else []
    if ticks:
        words.append(f"ticks {in_words(ticks, 24)}")
    elif limits is not None and len(limits) == 2 and None not in limits:
        words.append(f"{_short(limits[0])} to {_short(limits[1])}")
    return ", ".join(words)


def json_after(start: str, text: str) -> Any:
    """Return the JSON that follows `start` in a script, or None if there is no such place."""
    at = text.find(start)
    return None if at < 0 else json.JSONDecoder().raw_decode(text, at + len(start.rstrip("{[")))[0]


def _mark_text(mark: Mark, most: int) -> str:
    settings = ", ".join(f"{name} {_short(value, 160)}" for name, value in mark.settings.items() if value is not None)
    head = " ".join(filter(None, [mark.kind, quoted(mark.name) if mark.name else "", settings and f"({settings})"]))
    data = "; ".join(f"{name}: {in_words(values, most)}" for name, values in mark.data.items() if values is not None)
    return f"{head}: {data}" if data else head


def _short(value: Any, width: int = 60) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        return f"{number:.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:.5g}"
    return one_line(str(value), width).removesuffix(" 00:00:00").removesuffix("T00:00:00")


def in_words(values: Any, most: int) -> str:
    """List up to `most` values. Of more, give their number, and their range or the distinct ones."""
    if isinstance(values, str) or not hasattr(values, "__len__"):
        return _short(values)
    numpy = sys.modules.get("numpy")
    if numpy and (isinstance(values, memoryview) or hasattr(values, "__array__")):
        values = numpy.asarray(values)
        values = values.astype("M8[s]") if values.dtype.kind == "M" else values
        if values.dtype.kind in "iufM" and values.size > most:
            finite = values[numpy.isfinite(values)] if values.dtype.kind in "fM" else values
            missing = f", {values.size - finite.size:,} missing" if finite.size < values.size else ""
            extent = f" from {_short(finite.min())} to {_short(finite.max())}" if finite.size else ""
            return f"{' × '.join(f'{size:,}' for size in values.shape)} values{extent}{missing}"
    count, some = len(values), values[:: 1 + len(values) // _SAMPLED]
    some = some.tolist() if hasattr(some, "tolist") else list(some)
    if some and isinstance(some[0], list | tuple):
        if sum(map(len, some)) <= most:
            return ", ".join(f"[{in_words(row, most)}]" for row in some)
        cells = [*itertools.islice(itertools.chain(*some), _SAMPLED)]
        is_sample = len(some) < count or len(cells) < sum(map(len, some))
        return f"{count:,} rows with {in_words(cells, 0)}{FROM_A_SAMPLE * is_sample}"
    if count <= most:
        return ", ".join(map(_short, some)) or "none"
    known = [value for value in some if value is not None and str(value) not in ("nan", "NaT", "<NA>")]
    about = "about " if len(some) < count else ""
    missing = f", {about}{(len(some) - len(known)) * count // len(some):,} missing" if len(known) < len(some) else ""
    if known and (all(isinstance(value, numbers.Real) for value in known) or all(map(_is_date, known))):
        return f"{count:,} values from {about}{_short(min(known))} to {_short(max(known))}{missing}"
    distinct = Counter(map(str, known))
    are_counted = not about and len(distinct) < len(known)
    first = [f"{_short(name)} ×{times:,}" if are_counted else _short(name) for name, times in distinct.most_common(8)]
    listed = ", ".join(first) + (", …" if len(distinct) > 8 else "")
    return f"{count:,} values, {'at least ' if about else ''}{len(distinct):,} distinct ({listed}){missing}"


def _is_date(value: object) -> bool:
    return hasattr(value, "year") or (isinstance(value, str) and value[:4].isdigit() and value[4:8:3] == "--")
