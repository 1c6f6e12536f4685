"""Reads a Bokeh chart, from its models or from the document in its output."""

import base64
import datetime
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from .chart import MOST_MARKS, MOST_PANELS, Chart, Mark, Panel, axis, json_after, quoted

_CHANNELS = "x y xs ys x0 x1 y0 y1 y2 top bottom left right start_angle end_angle text image size".split()  # noqa: SIM905
_FORMATS: dict[str, Any] = {"float64": "d", "float32": "f", "int32": "i", "uint32": "I", "int16": "h", "uint16": "H"}
_FORMATS |= {"int8": "b", "uint8": "B", "bool": "B"}
_LARGEST_ARRAY = 200_000_000  # bytes, once expanded


class _Saved:
    """A model as a document holds it, whose attributes are read like those of a live one."""

    def __init__(self, node: Mapping[str, Any], by_id: Mapping[str, Any]) -> None:
        self.kind, self._attributes, self._by_id = node["name"], node.get("attributes", {}), by_id

    def __getattr__(self, name: str) -> Any:
        return self._read(self._attributes.get(name))

    def _read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._read(item) for item in node] if any(isinstance(item, dict | list) for item in node) else node
        if not isinstance(node, dict):
            return node
        match node.get("type"):
            case "map":
                return dict(node.get("entries", ()))
            case "number":
                return float(node["value"])
        return _Saved(self._by_id[node["id"]], self._by_id) if "id" in node else node


def in_bundle(bundle: Mapping[str, Any]) -> Chart | None:
    script = "".join(bundle.get("application/javascript") or bundle.get("text/html") or "")
    if "Bokeh" not in script or not (documents := json_after("docs_json = {", script)):
        return None
    by_id = {node["id"]: node for node in _models(documents)}
    return of_models([_Saved(by_id[root["id"]], by_id) for item in documents.values() for root in item["roots"]])


def _models(node: Any) -> Iterator[Any]:
    if isinstance(node, dict) and node.get("type") != "map":
        yield from [node] if node.get("type") == "object" and "id" in node else ()
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from _models(item) if isinstance(item, dict | list) else ()


def of_models(roots: list[Any]) -> Chart:
    plots = list(_plots(roots))
    return Chart("Bokeh", "", list(map(_panel, plots[:MOST_PANELS])), len(plots[MOST_PANELS:]))


def _kind(model: Any) -> str:
    return str(model.kind if isinstance(model, _Saved) else type(model).__name__)


def _get(model: Any, name: str) -> Any:
    return model.get(name) if isinstance(model, dict) else getattr(model, name, None)


def _plots(item: Any) -> Iterator[Any]:
    if isinstance(item, list | tuple):
        yield from (plot for part in item for plot in _plots(part))
    elif _get(item, "x_scale") is not None or _get(item, "renderers"):
        yield item
    elif item is not None and not isinstance(item, int):
        yield from _plots([_get(item, name) for name in ("children", "tabs", "child")])


def _panel(plot: Any) -> Panel:
    sides = {side: list(_get(plot, side) or ()) for side in ("below", "above", "left", "right", "center")}
    facts, dates = [], set()
    for name, parts in (("x", sides["below"] + sides["above"]), ("y", sides["left"] + sides["right"])):
        found = next((part for part in parts if _kind(part).endswith("Axis")), None)
        scale, extent = _kind(found).removesuffix("Axis").lower() if found else None, _get(plot, f"{name}_range")
        limits = [limit if (limit := _get(extent, end)) == limit else None for end in ("start", "end")]
        facts.append(axis(name, _get(found, "axis_label"), scale, limits, _get(extent, "factors")))
        dates |= {name} if scale == "datetime" else set()
    legends = [part for parts in sides.values() for part in parts if _kind(part) == "Legend"]
    labels = [_get(item, "label") for legend in legends for item in _get(legend, "items") or ()]
    entries = [quoted(_get(label, "value") or _get(label, "field") or label) for label in labels[:MOST_MARKS]]
    facts += [f"legend {', '.join(entries)}"] if entries else []
    drawn = [renderer for renderer in _get(plot, "renderers") or () if _get(renderer, "glyph") is not None]
    marks = [_mark(renderer, dates) for renderer in drawn[:MOST_MARKS]]
    return Panel(_get(_get(plot, "title"), "text") or "", facts, marks, len(drawn[MOST_MARKS:]))


def _mark(renderer: Any, dates: set[str]) -> Mark:
    glyph, columns = renderer.glyph, _get(renderer.data_source, "data") or {}
    data, settings = {}, {}
    for channel in (*_CHANNELS, "fill_color" if _get(glyph, "fill_color") else "line_color"):
        spec = _get(glyph, channel)
        name = spec if isinstance(spec, str) else _get(spec, "field")
        if name in columns:
            values = _decoded(columns[name])
            is_in_ms = channel in dates and len(values) < 100_000 and isinstance(values, memoryview)
            data[channel if name == channel else f"{channel} ({name})"] = _as_dates(values) if is_in_ms else values
        elif channel.endswith("color"):
            settings["color"] = name or _get(spec, "value")
    return Mark(_kind(glyph), _get(renderer, "name") or "", data, settings)


def _as_dates(milliseconds: Any) -> list[Any]:
    epoch = datetime.datetime(1970, 1, 1)
    return [epoch + datetime.timedelta(milliseconds=value) if abs(value) < 1e14 else None for value in milliseconds]


def _decoded(values: Any) -> Any:
    if isinstance(values, list) and dict in map(type, values):
        return [_decoded(value) for value in values]
    if not isinstance(values, dict):
        return values
    if not isinstance(array := values.get("array"), dict):
        return array
    data = base64.b64decode(array["data"])
    if data.startswith(b"\x1f\x8b\x08"):
        data = zlib.decompressobj(wbits=31).decompress(data, _LARGEST_ARRAY)
    return memoryview(data).cast(_FORMATS[values["dtype"]])
