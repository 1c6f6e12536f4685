"""Describes charts in words: their marks, axes, labels and data. It imports no plotting library."""

import contextlib
from collections.abc import Mapping
from typing import Any

from . import bokeh, matplotlib, plotly, vega_lite
from .chart import Chart

__all__ = ["described", "in_bundle", "is_in", "matplotlib", "of_object"]

_KINDS = ("application/vnd.plotly", "application/vnd.vegalite", "application/vnd.bokehjs_exec")
_SCRIPTS = ("Plotly.newPlot(", "vegaEmbed(")


def is_in(bundle: Mapping[str, Any]) -> bool:
    """Whether an output holds a Plotly, Vega-Lite or Bokeh chart."""
    html = bundle.get("text/html")
    lines = [line for line in (html if isinstance(html, list) else [html]) if isinstance(line, str)]
    return any(kind.startswith(_KINDS) for kind in bundle) or any(mark in line for mark in _SCRIPTS for line in lines)


def in_bundle(bundle: Mapping[str, Any]) -> str:
    """Describe the Plotly, Vega-Lite or Bokeh chart that an output holds, or return ""."""
    chart = plotly.in_bundle(bundle) or vega_lite.in_bundle(bundle) or bokeh.in_bundle(bundle)
    return chart.text() if chart else ""


def of_object(value: Any) -> Chart | None:
    """Read a chart from its library's own object. Return None for any other value."""
    if (figure := matplotlib.figure_of(value)) is not None:
        return matplotlib.of_figure(figure)
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    if ("plotly", "BaseFigure") in kinds:
        return plotly.of_figure(value)
    if ("altair", "TopLevelMixin") in kinds:
        return vega_lite.of_object(value)
    return bokeh.of_models([value]) if ("bokeh", "LayoutDOM") in kinds else None


def described(value: object, *, detailed: bool = False) -> str:
    """Describe a chart's object. Return "" for any other value, or for a chart that can't be read."""
    with contextlib.suppress(Exception):  # the libraries can draw much that we don't know
        if chart := of_object(value):
            return chart.text(detailed=detailed)
    return ""
