"""Reads a Plotly chart, from its figure or from the JSON in its output."""

import base64
import itertools
import math
import numbers
import re
import statistics
from collections.abc import Mapping
from typing import Any

from .chart import MOST_MARKS, MOST_PANELS, Chart, Mark, Panel, axis, json_after, quoted

_DATA = "x y z r theta lat lon locations labels parents values open high low close marker.size marker.color".split()  # noqa: SIM905
_SETTINGS = ("mode", "histfunc", "histnorm", "nbinsx", "line.color", "line.dash", "opacity")
_MOST_FOR_MEDIANS = 100_000  # values of one trace
_FORMATS: dict[str, Any] = dict(zip(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4"], "dfbBhHiI", strict=True))


def in_bundle(bundle: Mapping[str, Any]) -> Chart | None:
    if figure := bundle.get("application/vnd.plotly.v1+json"):
        return of_figure(figure)
    html = "".join(bundle.get("text/html") or "")
    if found := re.search(r'Plotly\.newPlot\(\s*"[\w-]+",\s*(?=\[)', html):  # the renderers for Colab and for export
        after = re.search(r'\],\s+(?=\{")', html[found.end() :])
        layout = json_after(after[0], html[found.end() + after.start() :]) if after else {}
        return of_figure({"data": json_after(found[0], html), "layout": layout})
    return None


def of_figure(figure: Any) -> Chart:
    """Read a figure, or the dict that stands for one."""
    layout, panels = _at(figure, "layout"), dict[tuple[str, str], Panel]()
    for trace in _at(figure, "data") or ():
        place = (_at(trace, "xaxis") or "x", _at(trace, "yaxis") or "y")
        if place not in panels:
            has_axes = _at(trace, "x") is not None or _at(trace, "y") is not None or _at(trace, "z") is not None
            panels[place] = Panel(facts=[_axis(layout, name) for name in place if has_axes])
        if len((panel := panels[place]).marks) < MOST_MARKS and len(panels) <= MOST_PANELS:
            panel.marks.append(_mark(trace))
        else:
            panel.more_marks += 1
    listed = list(panels.values()) or [Panel()]
    legend, notes = _at(layout, "legend.title.text"), [_at(note, "text") for note in _at(layout, "annotations") or ()]
    listed[0].facts += [f"legend {quoted(legend)}"] if legend else []
    listed[0].facts += [f"colour bar {quoted(bar)}"] if (bar := _title(_at(layout, "coloraxis.colorbar"))) else []
    listed[0].facts += [f"bars {mode}"] if (mode := _at(layout, "barmode")) and listed[0].marks[1:] else []
    listed[0].facts += [f"notes {', '.join(map(quoted, notes[:12]))}"] if notes else []
    return Chart("Plotly", _title(layout), listed[:MOST_PANELS], len(listed[MOST_PANELS:]))


def _at(holder: Any, path: str) -> Any:
    """Return a nested property of a dict or of one of Plotly's objects, or None."""
    for name in path.split("."):
        if holder is None or isinstance(holder, str) or name not in holder:
            return None
        holder = holder[name]
    return holder


def _title(holder: Any) -> str:
    return str(title if isinstance(title := _at(holder, "title"), str) else _at(title, "text") or "")


def _axis(layout: Any, name: str) -> str:
    found = _at(layout, f"{name[0]}axis{name[1:]}")
    return axis(name[0], _title(found), _at(found, "type"), _at(found, "range"))


def _mark(trace: Any) -> Mark:
    given = {name.removeprefix("marker."): _decoded(_at(trace, name)) for name in _DATA}
    settings = {name: _at(trace, name) for name in _SETTINGS}
    settings |= {name: given.pop(name) for name in ("color", "size") if isinstance(given[name], str | int | float)}
    if _at(trace, "type") in ("box", "violin") and _at(trace, "median") is None:
        places, values = ("y", "x") if _at(trace, "orientation") == "h" or given["y"] is None else ("x", "y")
        given |= _medians(given[places], given[values])
    return Mark(_at(trace, "type") or "scatter", _at(trace, "name") or "", given, settings)


def _medians(places: Any, values: Any) -> dict[str, list[Any]]:
    """Return each box's place and median. Plotly works them out in the browser, so the figure doesn't hold them."""
    if values is None or len(values) > _MOST_FOR_MEDIANS:
        return {}
    groups: dict[object, list[float]] = {}
    for place, value in zip(itertools.repeat("") if places is None else places, values, strict=False):
        if isinstance(value, numbers.Real) and math.isfinite(value) and str(place) not in ("None", "nan", "<NA>"):
            groups.setdefault(str(place), []).append(float(value))
    medians = {"median": [statistics.median(group) for group in groups.values()]} if groups else {}
    return {"at": list(groups), **medians} if groups and places is not None else medians


def _decoded(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    shape = [int(size) for size in re.findall(r"\d+", str(values.get("shape", "")))]
    data, kind = memoryview(base64.b64decode(values["bdata"])), _FORMATS[values["dtype"][:2]]
    return data.cast(kind, shape).tolist() if len(shape) > 1 and data.nbytes < 4_000_000 else data.cast(kind)
