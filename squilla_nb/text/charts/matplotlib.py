"""Reads a matplotlib figure, such as seaborn and pandas draw. Nothing is drawn or changed."""

import sys
from collections.abc import Iterator
from typing import Any

from .chart import MOST_MARKS, MOST_PANELS, Chart, Mark, Panel, axis, quoted

_BOX_PARTS = ("boxes", "medians", "whiskers", "caps", "fliers", "means")


def figure_of(value: object) -> Any:
    """Return the matplotlib figure that a value is, or that its axes, canvas or seaborn grid belong to, or None."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    if ("matplotlib", "Figure") in kinds:
        return value
    holders = {("matplotlib", "Axes"), ("matplotlib", "FigureCanvasBase"), ("seaborn", "_BaseGrid")}
    return value.figure if kinds & holders else None  # type: ignore[attr-defined]


def of_figure(figure: Any) -> Chart:
    bars = [axes for axes in figure.axes if axes.get_label() == "<colorbar>"]
    drawn = [axes for axes in figure.axes if axes not in bars and axes.get_visible()]
    panels = [_panel(axes) for axes in drawn[:MOST_PANELS]]
    for panel in panels[:1]:
        panel.facts += [f"colour bar {quoted(bar.get_ylabel() or bar.get_xlabel())}" for bar in bars[:1]]
        panel.facts += map(_legend, figure.legends)
    title = " / ".join(text.get_text() for text in figure.texts if text.get_text())
    return Chart("matplotlib", title, panels, len(drawn[MOST_PANELS:]))


def _panel(axes: Any) -> Panel:
    facts = [_axis("x", axes.xaxis, axes.get_xlim()), _axis("y", axes.yaxis, axes.get_ylim())] if axes.axison else []
    facts += [_legend(legend)] if (legend := axes.get_legend()) else []
    notes = [text.get_text() for text in axes.texts if text.get_text()]
    facts += [f"notes {', '.join(map(quoted, notes[:25]))}{', …' if notes[25:] else ''}"] if notes else []
    marks = list(_marks(axes))
    title = " / ".join(filter(None, (axes.get_title(place) for place in ("left", "center", "right"))))
    return Panel(title, facts, marks[:MOST_MARKS], len(marks[MOST_MARKS:]))


def _axis(name: str, line: Any, limits: Any) -> str:
    formatter, ticks = line.get_major_formatter(), None
    if _are_dates(line):
        limits = [date.replace(tzinfo=None, microsecond=0) for date in sys.modules["matplotlib.dates"].num2date(limits)]
    elif type(formatter).__name__ in ("StrCategoryFormatter", "FixedFormatter", "FuncFormatter"):
        ticks = [tick for tick in formatter.format_ticks(line.get_majorticklocs()) if tick]
    return axis(name, line.get_label_text(), line.get_scale(), limits, ticks)


def _are_dates(line: Any) -> bool:
    return type(line.get_major_formatter()).__module__ == "matplotlib.dates"


def _legend(legend: Any) -> str:
    title, entries = legend.get_title().get_text(), [quoted(text.get_text()) for text in legend.get_texts()[:20]]
    return f"legend {f'{quoted(title)}: ' if title else ''}{', '.join(entries)}"


def _name(artist: Any) -> str:
    return "" if (label := str(artist.get_label() or "")).startswith("_") else label


def _boxes(plot: Any) -> Mark:
    """Read the boxes of one colour in a seaborn box plot."""
    medians = [line.get_xydata() for line in plot.medians]
    along = int(medians[0][0, 0] != medians[0][-1, 0])  # 1 where the boxes stand upright
    outlines = [box.get_path().vertices[:-1, along] for box in plot.boxes]
    data = {
        "at": [round(median[:, 1 - along].mean(), 3) + 0 for median in medians],
        "median": [median[0, along] for median in medians],
        "from": [outline.min() for outline in outlines],
        "to": [outline.max() for outline in outlines],
        "outliers": [len(line.get_xydata()) for line in plot.fliers] or None,
    }
    return Mark("boxes", data=data)


def _marks(axes: Any) -> Iterator[Mark]:
    """Yield what the axes draw. Bars come first, as error bars and boxes add many small lines."""
    for bars in axes.containers:
        if type(bars).__name__ == "BarContainer" and len(bars):
            is_flat = bars.orientation == "horizontal"
            places = [bar.get_center()[is_flat] for bar in bars]
            lengths = [bar.get_width() if is_flat else bar.get_height() for bar in bars]
            yield Mark("horizontal bars" if is_flat else "bars", _name(bars), {"at": places, "length": lengths})
    if wedges := [patch for patch in axes.patches if type(patch).__name__ == "Wedge"]:
        shares = [round((wedge.theta2 - wedge.theta1) / 3.6, 2) for wedge in wedges]
        yield Mark("pie", data={"labels": list(map(_name, wedges)), "percent": shares})
    for image in axes.images:
        yield Mark("image", data={"values": image.get_array()}, settings={"colours": image.get_cmap().name})
    for shapes in axes.collections:
        kind, colours = type(shapes).__name__, shapes.get_array()
        if kind == "PathCollection":
            points = shapes.get_offsets()
            yield Mark("points", _name(shapes), {"x": points[:, 0], "y": points[:, 1], "colour": colours})
        elif colours is not None:
            kind = "heat map" if kind == "QuadMesh" else "coloured shapes"
            yield Mark(kind, data={"values": colours}, settings={"colours": shapes.get_cmap().name})
        else:
            yield Mark("lines" if kind == "LineCollection" else "filled area", _name(shapes))
    plots = [part for part in axes.containers if type(part).__name__ == "BoxPlotContainer" and part.boxes]
    yield from map(_boxes, plots)
    in_boxes = {id(artist) for plot in plots for name in _BOX_PARTS for artist in getattr(plot, name)}
    shapes = [patch for patch in axes.patches if type(patch).__name__ not in ("Wedge", "Rectangle")]
    if count := sum(id(patch) not in in_boxes for patch in shapes):
        yield Mark("shapes", settings={"count": count})
    for line in axes.lines:
        if id(line) not in in_boxes and len(points := line.get_xydata()):
            x = line.get_xdata() if _are_dates(axes.xaxis) else points[:, 0]
            yield Mark("points" if line.get_linestyle() == "None" else "line", _name(line), {"x": x, "y": points[:, 1]})
