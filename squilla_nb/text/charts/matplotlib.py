"""Reads a matplotlib figure, such as seaborn and pandas draw. Nothing is drawn or changed."""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

from .. import FROM_A_SAMPLE
from .chart import MOST_MARKS, MOST_PANELS, Chart, Mark, Panel, axis, quoted

_BOX_PARTS = ("boxes", "medians", "whiskers", "caps", "fliers", "means")
_COLOURS_SAMPLED = 20_000  # points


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
    places = [tuple(axes.get_position(original=True).bounds) for axes in drawn[:MOST_PANELS]]
    for number, place in enumerate(places):
        if (first := places.index(place)) < number:
            panels[number].facts.insert(0, f"drawn over panel {first + 1}")
    for panel in panels[:1]:
        labels = [bar.get_ylabel() or bar.get_xlabel() for bar in bars[:1]]
        panel.facts += [f"colour bar {quoted(label) if label else 'unlabelled'}" for label in labels]
        panel.facts += map(_legend, figure.legends)
    title = " / ".join(text.get_text() for text in figure.texts if text.get_text())
    return Chart("matplotlib", title, panels, len(drawn[MOST_PANELS:]))


def _panel(axes: Any) -> Panel:
    facts = [_axis("x", axes.xaxis, axes.get_xlim()), _axis("y", axes.yaxis, axes.get_ylim())] if axes.axison else []
    if axes.name == "3d":
        facts = [_axis(name, getattr(axes, f"{name}axis"), getattr(axes, f"get_{name}lim")()) for name in "xyz"]
    facts += [_legend(legend)] if (legend := axes.get_legend()) else []
    notes = [text.get_text() for text in axes.texts if text.get_text()]
    facts += [f"notes {', '.join(map(quoted, notes[:25]))}{', …' if notes[25:] else ''}"] if notes else []
    marks = list(_marks(axes))
    title = " / ".join(filter(None, (axes.get_title(place) for place in ("left", "center", "right"))))
    return Panel(title, facts, marks[:MOST_MARKS], len(marks[MOST_MARKS:]))


def _axis(name: str, line: Any, limits: Any) -> str:
    if _dates_of(line) == "matplotlib":
        limits = [date.replace(tzinfo=None, microsecond=0) for date in sys.modules["matplotlib.dates"].num2date(limits)]
    elif _dates_of(line) == "pandas":  # its limits count periods, and its lines have the dates
        limits = None
    return axis(name, line.get_label_text(), line.get_scale(), limits, list(_ticks(line).values()))


def _dates_of(line: Any) -> str:
    """Return the library that writes an axis's ticks as dates, or ""."""
    module = type(line.get_major_formatter()).__module__
    return "matplotlib" if module == "matplotlib.dates" else "pandas" if module.startswith("pandas.") else ""


def _ticks(line: Any) -> dict[float, str]:
    """Return an axis's own labels by their places. It is empty where the axis shows plain numbers."""
    formatter = line.get_major_formatter()
    if type(formatter).__name__ not in ("StrCategoryFormatter", "FixedFormatter", "FuncFormatter"):
        return {}
    places = line.get_majorticklocs()
    return {float(place): label for place, label in zip(places, formatter.format_ticks(places), strict=True) if label}


def _named(places: Any, line: Any) -> Any:
    """Return places along an axis as it shows them: as dates, as categories, or else as the numbers that they are."""
    if library := _dates_of(line):
        with warnings.catch_warnings(action="ignore"):  # of missing values, and of pandas' business days
            numbers = sys.modules["numpy"].asarray(places, float)
            return _as_dates(numbers) if library == "matplotlib" else _as_periods(numbers, line.axes.freq)
    ticks = _ticks(line)
    if len(places) <= len(ticks) and list(ticks) == list(range(len(ticks))):
        names = [ticks.get(round(place)) for place in places if place == place]
        if len(set(filter(None, names))) == len(places):
            return names
    return places


def _as_dates(days: Any) -> Any:
    epoch = sys.modules["numpy"].datetime64(sys.modules["matplotlib.dates"].get_epoch(), "s")
    return epoch + (days * 86_400).round().astype("m8[s]")


def _as_periods(ordinals: Any, frequency: Any) -> Any:
    pandas = sys.modules["pandas"]
    return pandas.arrays.PeriodArray(ordinals.round().astype("i8"), pandas.PeriodDtype(frequency)).to_timestamp()


def _legend(legend: Any) -> str:
    title, entries = legend.get_title().get_text(), [quoted(text.get_text()) for text in legend.get_texts()[:20]]
    return f"legend {f'{quoted(title)}: ' if title else ''}{', '.join(entries)}"


def _name(artist: Any) -> str:
    return "" if (label := str(artist.get_label() or "")).startswith("_") else label


def _name_by_colour(patch: Any, axes: Any) -> str:
    """Return the legend's one entry that has a patch's colour, or "". Seaborn labels its legend, and not its bars."""
    legend = axes.get_legend() or next(iter(axes.figure.legends), None)
    entries = zip(legend.legend_handles, legend.get_texts(), strict=False) if legend else ()
    names = [
        text.get_text()
        for handle, text in entries
        if type(handle).__name__ == "Rectangle" and handle.get_facecolor() == patch.get_facecolor()
    ]
    return names[0] if len(names) == 1 else ""


def _marks(axes: Any) -> Iterator[Mark]:
    """Yield what the axes draw. Bars and boxes come first, as they may bring many small lines."""
    yield from (_bars(part, axes) for part in axes.containers if type(part).__name__ == "BarContainer" and len(part))
    plots = [part for part in axes.containers if type(part).__name__ == "BoxPlotContainer" and part.boxes]
    yield from (_boxes(plot, axes) for plot in plots)
    in_boxes = {id(artist) for plot in plots for name in _BOX_PARTS for artist in getattr(plot, name)}
    if wedges := [patch for patch in axes.patches if type(patch).__name__ == "Wedge"]:
        shares = [round((wedge.theta2 - wedge.theta1) / 3.6, 2) for wedge in wedges]
        yield Mark("pie", data={"labels": list(map(_name, wedges)), "percent": shares})
    for image in axes.images:
        yield Mark("image", data={"values": image.get_array()}, settings={"colours": image.get_cmap().name})
    yield from map(_collection, axes.collections[:MOST_MARKS])
    yield from (Mark("shapes") for _ in axes.collections[MOST_MARKS:])
    shapes = [patch for patch in axes.patches if type(patch).__name__ not in ("Wedge", "Rectangle")]
    if count := sum(id(patch) not in in_boxes for patch in shapes):
        yield Mark("shapes", settings={"count": count})
    yield from _lines([line for line in axes.lines if id(line) not in in_boxes and len(line.get_xydata())], axes)


def _bars(bars: Any, axes: Any) -> Mark:
    is_flat = bars.orientation == "horizontal"
    places = [bar.get_y() + bar.get_height() / 2 if is_flat else bar.get_x() + bar.get_width() / 2 for bar in bars]
    lengths = [bar.get_width() if is_flat else bar.get_height() for bar in bars]
    data = {"at": _named(places, axes.yaxis if is_flat else axes.xaxis), "length": lengths}
    return Mark("horizontal bars" if is_flat else "bars", _name(bars) or _name_by_colour(bars[0], axes), data)


def _boxes(plot: Any, axes: Any) -> Mark:
    """Read the boxes of one colour in a seaborn box plot."""
    medians = [line.get_xydata() for line in plot.medians]
    along = int(medians[0][0, 0] != medians[0][-1, 0])  # 1 where the boxes stand upright
    outlines = [box.get_path().vertices[:-1, along] for box in plot.boxes]
    data = {
        "at": _named([median[:, 1 - along].mean() for median in medians], axes.xaxis if along else axes.yaxis),
        "median": [median[0, along] for median in medians],
        "from": [outline.min() for outline in outlines],
        "to": [outline.max() for outline in outlines],
        "outliers": [len(line.get_xydata()) for line in plot.fliers] or None,
    }
    return Mark("boxes", _name_by_colour(plot.boxes[0], axes) if hasattr(plot.boxes[0], "get_fill") else "", data)


def _placed(points: Any, axes: Any) -> dict[str, Any]:
    if axes.name == "3d":  # its artists hold only their places on the screen
        return {}
    return {"x": _named(points[:, 0], axes.xaxis), "y": _named(points[:, 1], axes.yaxis)}


def _collection(shapes: Any) -> Mark:
    kind, values = type(shapes).__name__, shapes.get_array()
    if kind in ("PathCollection", "Path3DCollection"):
        points, colours = shapes.get_offsets(), set(map(tuple, shapes.get_facecolor()[:_COLOURS_SAMPLED]))
        count = f"{len(colours)}{FROM_A_SAMPLE * (len(shapes.get_facecolor()) > _COLOURS_SAMPLED)}"
        settings = {"colours": count} if values is None and len(colours) > 1 else {}
        return Mark("points", _name(shapes), {**_placed(points, shapes.axes), "colour": values}, settings)
    if values is None:
        return Mark("lines" if kind == "LineCollection" else "filled area", _name(shapes))
    kind = "heat map" if kind == "QuadMesh" else "coloured shapes"
    return Mark(kind, data={"values": values}, settings={"colours": shapes.get_cmap().name})


def _lines(lines: list[Any], axes: Any) -> Iterator[Mark]:
    """Yield each line. Those that stand upright and have no name, as error bars do, are given together."""
    upright = []
    for number, line in enumerate(lines):
        points, transform = line.get_xydata(), line.get_transform()
        if transform is axes.get_yaxis_transform("grid"):
            yield Mark("horizontal rule", _name(line), {"y": points[:1, 1]})
        elif transform is axes.get_xaxis_transform("grid"):
            yield Mark("vertical rule", _name(line), {"x": points[:1, 0]})
        elif line.get_linestyle() != "None" and len(points) == 2 and points[0, 0] == points[1, 0] and not _name(line):
            upright.append(points)
        else:
            data = _placed(points, axes) if number - len(upright) < MOST_MARKS else {}  # the rest are only counted
            yield Mark("points" if line.get_linestyle() == "None" else "line", _name(line), data)
    if upright:
        ends = {"from": [points[0, 1] for points in upright], "to": [points[1, 1] for points in upright]}
        yield Mark("upright lines, such as error bars", data={"x": [points[0, 0] for points in upright], **ends})
