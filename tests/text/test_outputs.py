"""The one reader of outputs, on bundles as the libraries make them."""

import random
import re

import nbformat
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from IPython.display import HTML, JSON, SVG, Latex, Markdown, Math
from support.turns import calls_of

from squilla_nb.testing import call
from squilla_nb.text import notebook_file
from squilla_nb.text.html_output import MAX_HTML, html_text
from squilla_nb.text.outputs import of_cell, readable
from squilla_nb.text.screen import as_seen, ends_of, fitted, fitted_output
from squilla_nb.tools import builtin

FRAME = pd.DataFrame({"site": ["Oslo", "Lima"], "depth": [12.5, 40.25]})


class Report:
    def __repr__(self):
        return "Report(2 sites)"

    def _repr_html_(self):
        return "<h3>Depths</h3><script>draw()</script><style>p {}</style><p>5 × 10<sup>6</sup> m &amp; more</p>"


def read(value):
    return readable(DisplayFormatter().format(value)[0])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Markdown("# Title\n**bold**"), "# Title\n**bold**"),
        (HTML("<p>a <b>b</b></p><ul><li>x<li>y</ul><pre>1\n  2</pre>"), "a b\n- x\n- y\n1\n  2"),
        (HTML('<img alt="a map" src="data:image/png;base64,AAAA">'), "[img: a map]"),
        (Math("x^2"), r"$\displaystyle x^2$"),
        (Latex(r"$\alpha$"), r"$\alpha$"),
        (JSON({"é": [1, None]}), '{"é": [1, null]}'),
        (
            SVG("<svg><text>load</text><text>fit &amp; score</text></svg>"),
            "[A drawing with the words: load, fit & score]",
        ),
        (FRAME, repr(FRAME)),
        (FRAME.style.format(precision=1), "|  | site | depth |\n| 0 | Oslo | 12.5 |\n| 1 | Lima | 40.2 |"),
        (Report(), "Report(2 sites)\n### Depths\n5 × 10^6 m & more"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_output_is_read_as_its_content(value, text):
    assert read(value) == text


def test_a_frame_that_pandas_would_wrap_has_one_line_for_each_row():
    wide = pd.DataFrame([range(1000, 1012)], columns=[f"a_long_name_{n}" for n in range(12)])
    with pd.option_context("display.width", 80, "display.max_columns", 20):
        header, row = read(wide).split("\n")
    assert header.split(" | ")[-1] == "a_long_name_11 |" and row.split(" | ")[1:3] == ["1000", "1001"]


def test_a_diagram_that_only_adorns_the_plain_text_is_left_out():
    from sklearn.linear_model import Ridge

    assert read(Ridge(alpha=2, solver="svd")) == "Ridge(alpha=2, solver='svd')"


def test_the_day_and_time_in_a_regressions_table_make_nothing_stale():
    from statsmodels.iolib.table import SimpleTable

    from squilla_nb.journal.compare import steady

    def table(day, time, fit):
        return steady(read(SimpleTable([["Date:", day, "R2", fit], ["Time:", time, "n", "9"]])))

    assert table("Mon, 05 Jan 2026", "10:00:01", "0.5") == table("Tue, 06 Jan 2026", "11:30:00", "0.5")
    assert table("Mon, 05 Jan 2026", "10:00:01", "0.5") != table("Mon, 05 Jan 2026", "10:00:01", "0.6")


def test_spanning_cells_keep_their_columns():
    table = "<table><tr><th rowspan=2>a<th colspan=2>b|c<tr><td>1<td>2"
    assert html_text(table) == "| a | b\\|c |  |\n|  | 1 | 2 |"


def test_html_beyond_the_limit_is_not_read_and_says_so():
    text = html_text("<p>word</p>" * MAX_HTML)
    assert text.endswith("more characters of HTML were not read]") and len(text) < MAX_HTML


@pytest.mark.parametrize(
    "damaged",
    [
        {"text/html": 5},
        {"text/html": "<td colspan=99999999999><table><td rowspan=x></tr></table></table><![x"},
        {"application/vnd.plotly.v1+json": {"data": [{"x": {"bdata": "!", "dtype": "??"}}]}},
        {"application/vnd.vegalite.v5+json": {"mark": None, "layer": 3}},
        {"application/javascript": "Bokeh docs_json = {"},
    ],
    ids=range(5),
)
def test_a_damaged_bundle_gives_its_plain_text(damaged):
    assert readable({"text/plain": "kept", **damaged}).startswith("kept")


def test_scripts_and_the_first_state_of_a_progress_widget_are_silent():
    bar = {"text/plain": "  0%|   | 0/3 [00:00<?, ?it/s]", "application/vnd.jupyter.widget-view+json": {}}
    assert readable(bar) == readable({"text/html": "<script>x()</script>"}) == ""
    assert readable({"application/pdf": "AAAA"}) == "[application/pdf]"


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("\x1b[1;31mred\x1b[0m\n", "red\n"),
        ("\r10%\r100%\n", "100%\n"),
        ("\rout 0\n\rin 0\x1b[A\n\rin 1\x1b[A\rout 1\n\ndone\n", "out 1\nin 1\ndone\n"),
        ("a 1\nb 1\r\x1b[2K\x1b[1A\x1b[2Ka 2\nb 2\n", "a 2\nb 2\n"),
    ],
    ids=["colour", "one bar", "nested bars", "a redrawn block"],
)
def test_printed_text_is_read_as_a_terminal_leaves_it(printed, seen):
    assert as_seen(printed) == seen


def test_cuts_fall_at_line_ends_and_count_what_is_left_out():
    draw = random.Random(0)
    for _ in range(200):
        lines = [f"{n}: " + "1.25 " * draw.randrange(12) for n in range(draw.randrange(40, 300))]
        text, limit = "\n".join(lines), draw.randrange(300, 700)
        head, count, tail = re.split(r"\n\[… (\d+) lines? left out; ask …\]\n?", fitted(text, limit, "; ask"))
        kept = len(head.split("\n"))
        assert head.split("\n") + tail.splitlines() == lines[:kept] + lines[kept + int(count) :]
        assert len(head + tail) <= limit
        start, end = ends_of(text, limit)
        assert text.startswith(f"{start}\n") and text.endswith(f"\n{end}")


def test_warnings_and_padding_go_before_any_data():
    warning = "/a/long/path/to/site-packages/model.py:12: RuntimeWarning: overflow\n  x = exp(y)\n"
    table = "=" * 78 + "".join(f"\nterm{n}            {n}.5           0.1" for n in range(20))
    short = fitted_output(warning * 30 + table, 500).split("\n")
    assert short == ["===", *(f"term{n}  {n}.5  0.1" for n in range(20)), "RuntimeWarning: overflow"]
    assert fitted_output(warning + table, 5_000) == warning + table


def test_a_saved_cell_keeps_the_order_of_its_prints_and_displays():
    outputs = [
        {"output_type": "stream", "text": ["\r1%"]},
        {"output_type": "stream", "text": "\r99%"},
        {"output_type": "display_data", "data": {"text/markdown": ["a\n", "b"]}},
        {"output_type": "stream", "text": "end\n"},
    ]
    assert of_cell(outputs) == "99%\na\nb\nend"


def test_a_notebook_on_disk_is_read_past_a_pasted_picture(folder):
    v4, picture = nbformat.v4, "iVBORw0KGgo" * 20_000
    shown = v4.new_output("display_data", DisplayFormatter().format(FRAME.style)[0])
    cells = [
        v4.new_markdown_cell(f"# Sites\n![map](data:image/png;base64,{picture})\nAfter it."),
        v4.new_markdown_cell("![](attachment:a.png)", attachments={"a.png": {"image/png": picture}}),
        v4.new_code_cell("df.style", outputs=[shown, v4.new_output("display_data", {"image/png": picture})]),
    ]
    nbformat.write(v4.new_notebook(cells=cells), folder / "a.ipynb")
    text = calls_of([call("read_file", path="a.ipynb")], builtin())[0].result
    assert "![map]([image/png, embedded and left out])\nAfter it." in text and "iVBOR" not in text
    assert "# Cell 3 (code)\ndf.style" in text and text.endswith("| 1 | Lima | 40.250000 |\n[image/png]\n")


def test_a_long_saved_output_says_how_to_get_the_rest():
    printed = nbformat.v4.new_output("stream", text="".join(f"row {n}\n" for n in range(5_000)))
    text = notebook_file.as_text(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("f()", outputs=[printed])]))
    assert re.search(r"row \d+\n\[… [\d,]+ lines left out; .* cells\[0\].outputs …\]\nrow \d+\n", text)
