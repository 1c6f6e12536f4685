"""What a confined copy may show."""

import pytest

from squilla_nb.notebook.tools.scratch.screening import screened
from squilla_nb.runtime.executors.confined.terms import Obstacle
from squilla_nb.types.messages import Display

ADDRESS = "http://127.0.0.1:1/x"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("application/javascript", f"fetch('{ADDRESS}')"),
        ("application/vnd.jupyter.widget-view+json", {"model_id": ADDRESS}),
        ("text/html", f"<script>fetch('{ADDRESS}')</script>"),
        ("text/html", f"<p onclick=\"fetch('{ADDRESS}')\" style='background:url({ADDRESS})'>a</p>"),
        ("text/html", f"<iframe src='{ADDRESS}'></iframe><img src='{ADDRESS}'>"),
        ("text/latex", f"<img src='{ADDRESS}'>"),
        ("image/svg+xml", f'<svg><image href="{ADDRESS}"/></svg>'),
        ("image/png", f'" onerror="{ADDRESS}'),
    ],
)
def test_nothing_that_runs_or_loads_is_shown(kind, value):
    shown = screened(Display({kind: value, "text/plain": "text"}, {"isolated": ADDRESS}))
    assert ADDRESS not in repr((shown.data, shown.metadata)) and shown.data["text/plain"] == "text"


def test_a_picture_in_markdown_becomes_a_link():
    assert "![" not in screened(Display({"text/markdown": f"![a]({ADDRESS})"})).data["text/markdown"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text/html", "<table><tbody><tr><td>1</td></tr></tbody></table>"),
        ("text/latex", r"$\frac{1}{2}$"),
        ("image/png", "aGk=\n"),
        ("image/svg+xml", '<svg><use xlink:href="#a" clip-path="url(#b)"/></svg>'),
    ],
)
def test_tables_formulas_and_pictures_stay(kind, value):
    display = Display({kind: value}, {"image/png": {"width": 3}}, "words")
    assert screened(display) == display


def test_an_interactive_chart_needs_the_kernel():
    with pytest.raises(Obstacle):
        screened(Display({"application/vnd.plotly.v1+json": {}}))
