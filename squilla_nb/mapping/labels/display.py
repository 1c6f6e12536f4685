"""Small tables and plots as HTML. Their style is inline and their colours suit both themes, as in a turn's output."""

import html
import math
import re
from collections.abc import Iterable, Sequence

from ...text import one_line, visible

BLUE = "47,129,247"
_RED = "229,83,75"
_CELL = "padding:3px 10px;white-space:nowrap"
_PLOT_WIDTH = 260  # pixels


def text(value: object) -> str:
    """Escape text. Each $ and backslash gets its own span, so that MathJax sees no delimiter."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(visible(str(value))))


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.1%}"


def number(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.2f}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Return a table. Its headings are text and its cells HTML; the first column names the lines."""

    def line(cells: Sequence[str], tag: str) -> str:
        first = f'<th style="{_CELL};text-align:left">{cells[0]}</th>'
        rest = "".join(f'<{tag} style="{_CELL};text-align:right">{cell}</{tag}>' for cell in cells[1:])
        return f"<tr>{first}{rest}</tr>"

    head = line([text(one_line(heading, 40)) for heading in headings], "th")
    body = "".join(line(cells, "td") for cells in lines)
    look = "margin:0 0 10px;table-layout:auto"
    return (
        f'<div style="overflow-x:auto"><table style="{look}"><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    )


def heat(count: int, total: int, *, is_right: bool) -> str:
    """Return a cell of a confusion matrix, shaded by its share of the line."""
    strength = 0.12 + 0.5 * count / total if count else 0
    colour = BLUE if is_right else _RED
    look = f"min-width:34px;padding:5px 4px;text-align:center;background:rgba({colour},{strength:.2f})"
    return f'<div style="{look}">{f"{count:,}" if count else "·"}</div>'


def interval_plot(raw: float, estimate: float, low: float, high: float, scale: float) -> str:
    """Return a bar for the interval, a dot for the estimate and a ring for the raw share, on an axis to `scale`."""

    def mark(share: float, width: float, height: int, look: str) -> str:
        left = _PLOT_WIDTH * share / scale - (0 if height < 6 else width / 2)
        place = f"left:{left:.0f}px;top:{8 - height // 2}px;width:{width:.0f}px;height:{height}px"
        return f'<span style="position:absolute;box-sizing:border-box;{place};{look}"></span>'

    marks = [
        mark(0, _PLOT_WIDTH, 1, "background:rgba(128,128,128,.35)"),
        mark(low, _PLOT_WIDTH * (high - low) / scale, 4, f"background:rgba({BLUE},.55)"),
        mark(raw, 12, 12, "border:2px solid #c58b13;border-radius:6px"),
        mark(estimate, 8, 8, f"background:rgb({BLUE});border-radius:4px"),
    ]
    return f'<div style="position:relative;width:{_PLOT_WIDTH}px;height:16px">{"".join(marks)}</div>'


def remarks(notes: Iterable[str]) -> str:
    return "".join(f'<div style="font-size:12px;margin:3px 0 8px;opacity:.8">{text(note)}</div>' for note in notes)
