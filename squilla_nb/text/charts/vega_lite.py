"""Reads an Altair chart, from its object or from the Vega-Lite specification in its output."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .chart import MOST_MARKS, MOST_PANELS, Chart, Mark, Panel, json_after

_SIDE_BY_SIDE = ("hconcat", "vconcat", "concat")
_INHERITED = ("data", "transform")


def in_bundle(bundle: Mapping[str, Any]) -> Chart | None:
    spec = next((value for kind, value in bundle.items() if kind.startswith("application/vnd.vegalite")), None)
    if not spec and "vegaEmbed" in (html := "".join(bundle.get("text/html") or "")):
        spec = json_after("})({", html)
    return _of_spec(spec) if spec else None


def of_object(chart: Any) -> Chart:
    return _of_spec(_spec_of(chart, None))


def _spec_of(chart: Any, data: Any) -> dict[str, Any]:
    """Return a chart's specification with its frames as they are. Altair would copy them, and refuses large ones."""

    def given(name: str) -> Any:
        value = getattr(chart, name, None)
        return None if type(value).__name__ == "UndefinedType" else value

    data = data if given("data") is None else given("data")
    parts = {name: [_spec_of(part, data) for part in given(name)] for name in ("layer", *_SIDE_BY_SIDE) if given(name)}
    inner = {"spec": _spec_of(given("spec"), data)} if given("spec") is not None else {}
    context = {"top_level": False, "pre_transform": False, "data": data}
    bare = chart.copy(deep=False)
    bare.data = sys.modules["altair"].Undefined
    own = bare.to_dict(validate=False, ignore=["data", "spec", *parts], context=context)
    return {**own, **parts, **inner, "data": data}


def _of_spec(spec: Mapping[str, Any]) -> Chart:
    panels = list(_panels(spec, spec.get("datasets") or {}))
    title = "" if len(panels) == 1 and panels[0].title == _title(spec) else _title(spec)
    return Chart("Altair", title, panels[:MOST_PANELS], len(panels[MOST_PANELS:]))


def _title(holder: Mapping[str, Any]) -> str:
    title = holder.get("title")
    title = title.get("text") if isinstance(title, dict) else title
    return " ".join(title) if isinstance(title, list) else str(title or "")


def _within(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    shared = {name: outer[name] for name in _INHERITED if name in outer}
    return {**shared, **inner, "encoding": {**outer.get("encoding", {}), **inner.get("encoding", {})}}


def _panels(spec: Mapping[str, Any], datasets: Mapping[str, Any]) -> Iterator[Panel]:
    parts = [part for name in _SIDE_BY_SIDE for part in spec.get(name, ())]
    repeats = [f"{name} by {json.dumps(spec[name], default=str)}" for name in ("facet", "repeat") if name in spec]
    for part in [*parts, *([spec["spec"]] if "spec" in spec else [])]:
        for panel in _panels(_within(spec, part), datasets):
            panel.facts += repeats
            yield panel
    if "mark" in spec or "layer" in spec:
        layers = list(_layers(spec))
        marks = [_mark(layer, datasets) for layer in layers[:MOST_MARKS]]
        yield Panel(_title(spec) or next(filter(None, map(_title, layers)), ""), [], marks, len(layers[MOST_MARKS:]))


def _layers(spec: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield from [spec] if "mark" in spec else ()
    for layer in spec.get("layer", ()):
        yield from _layers(_within(spec, layer))


def _mark(layer: Mapping[str, Any], datasets: Mapping[str, Any]) -> Mark:
    mark, data, columns = layer["mark"], layer.get("data"), {}
    settings = dict(mark) if isinstance(mark, dict) else {"type": mark}
    if isinstance(data, dict):
        settings["data at"] = data.get("url")
        data = data.get("values") or datasets.get(data.get("name", ""))
    for channel, encoding in layer.get("encoding", {}).items():
        if channel != "tooltip" and isinstance(encoding, dict):
            settings[f"{channel} ="] = _encoding(encoding)
            if isinstance(name := encoding.get("field"), str):
                columns[name] = _column(data, name)
    if layer.get("transform"):
        settings["after"] = json.dumps(layer["transform"], default=str)
    return Mark(settings.pop("type"), data=columns, settings=settings)


def _encoding(encoding: Mapping[str, Any]) -> str:
    shown = encoding.get("field") or encoding.get("value") or encoding.get("datum") or ""
    for step in (encoding.get("timeUnit"), "bin" if encoding.get("bin") else None, encoding.get("aggregate")):
        shown = f"{step}({shown})" if step else shown
    more = {name: encoding[name] for name in ("title", "scale", "axis", "legend", "sort", "stack") if name in encoding}
    settings = json.dumps(more, ensure_ascii=False) if more else ""
    return " ".join(filter(None, [str(shown), encoding.get("type"), settings]))


def _column(data: Any, name: str) -> Any:
    if isinstance(data, list):
        return [row.get(name) for row in data] if data and isinstance(data[0], dict) and name in data[0] else None
    return data[name] if name in list(getattr(data, "columns", ())) else None
