"""squilla report."""

import base64
import re
import shutil

import bs4
import nbformat
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from nbformat.v4 import new_markdown_cell, new_raw_cell
from support import ROOT
from support.saved import PNG, answered, cell, error, frame, printed, save, shown, squilla, turn
from support.system import needs_links

from squilla_nb.cli import FORMATS

FIXTURES = ROOT / "tests" / "fixtures"
KEY = "sk-ant-" + "a1B2c3D4e5F6g7H8i9J0kLmN"
CHANGED = "Done · m\n  » Changed df · undo with %squilla undo"


def report(name, to="md", *options):
    ran = squilla("report", name, "--to", to, "-o", "-", *options)
    assert ran.exit_code == 0, ran.output
    return ran.stdout


def as_html(text, to):
    """Return the page that a lenient viewer would make of a report."""
    render = MarkdownIt("commonmark").enable("table").render
    if to != "ipynb":
        return text if to == "html" else render(text)
    notebook = nbformat.reads(text, 4)
    nbformat.validate(notebook)
    bundles = [output.data for cell in notebook.cells for output in cell.get("outputs", ())]
    markdown = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    markdown += [bundle.get("text/markdown", "") for bundle in bundles]
    return "".join([*map(render, markdown), *(bundle.get("text/html", "") for bundle in bundles)])


@pytest.fixture
def analysis(folder):
    """A notebook in which all that a report must leave out is called "hidden", and all code "coded"."""
    code = [{"code": "hidden_scratch", "scratch": True}, {"code": "coded_by_agent = 1"}]
    head = "Done · m\n  » Replayed, with no model call.\n  » Not found in any output: 4,200"
    table = frame(pd.DataFrame({"mass": [3.5]}, index=pd.Index(["Adelie"], name="species")))
    earlier = shown({"text/plain": "hidden earlier table"}, squilla_folded=True)
    return save(
        new_markdown_cell("# Penguins\n\nMy *own* words. <!-- hidden comment -->\n\n[//]: # (hidden too)"),
        cell("%load_ext squilla_nb\n%squilla history", printed("hidden history")),
        cell("coded_by_me = 1", printed("My "), printed("hidden warning", "stderr"), printed(f"print {KEY}")),
        turn("How heavy?", "**About** 4,200 g.", earlier, table, code=code, result="hidden result", head=head),
        turn("Plot it", "Here.", shown({"image/png": PNG, "text/plain": "<Figure>"}), id="t2"),
        turn("A hidden question", "A hidden answer", shown({"text/plain": "hidden plot"}), head=CHANGED, id="t3"),
        cell("%squilla undo", printed("Restored: hidden.")),
        cell("%agent hidden and unanswered", tags=["remove-cell"]),
        cell("#| include: false\nhidden", printed("hidden")),
        new_raw_cell("hidden raw"),
        widgets={"state": "hidden"},
    )


@pytest.mark.parametrize("to", FORMATS)
def test_a_report_has_what_is_shown_and_nothing_else(analysis, to):
    text = report(analysis, to)
    page = bs4.BeautifulSoup(as_html(text, to), "html.parser")
    assert not re.search(rf"(?<!source_)hidden|coded|squilla_record|Replayed|%squilla|Let me look|{KEY}", text)
    assert PNG in text and "My print [masked:key]" in text and "Penguins" in text
    assert [tag.text.strip().removeprefix("Question: ") for tag in page("blockquote")] == ["How heavy?", "Plot it"]
    assert page.em.text == "own" and page.find("strong", string="About") and "4,200† g" in page.text
    assert {"species", "mass", "Adelie", "3.5"} <= {tag.text for tag in page.table(["th", "td"])}
    account = page.text.partition("How AI was used")[2]
    facts = [
        "2 answers",
        "model m on 2026-01-01",
        "2 pieces of Python",
        "1 number, marked",
        "1 undone turn and 1 other",
    ]
    assert all(fact in account for fact in facts), account


@pytest.mark.parametrize("to", FORMATS)
def test_code_comes_only_on_request(analysis, to):
    text = report(analysis, to, "--code")
    assert "coded_by_me" in text and "coded_by_agent" in text and not re.search("(?<!source_)hidden|%squilla", text)


def test_stale_failed_and_unanswered_turns_are_named_and_nothing_is_written(folder):
    cells = [turn("A", squilla_stale=True), turn("B"), turn("C", head="Failed · m"), cell("%agent D")]
    ran = squilla("report", save(*cells))
    assert ran.exit_code == 1 and not list(folder.glob("*.html"))
    assert re.findall(r'cell (\d): (\w+): "(\w)"', ran.stderr) == [
        ("1", "stale", "A"),
        ("3", "failed", "C"),
        ("4", "unanswered", "D"),
    ]


LIVE = (
    "<script>alert(1)</script> <img src=x onerror=alert(1)> ![a](https://example.org/a.png) "
    "[b](javascript:alert(1))\n\n"
    "```html\n<iframe src=//example.org>\n```\n\n$\\text{<script>alert(1)</script>}$ {{< include .env >}}"
)


@pytest.mark.parametrize("to", FORMATS)
def test_text_from_models_stays_text(folder, to):
    by_model = new_markdown_cell(LIVE, metadata={"squilla": {"turn": "t1"}})
    displays = [shown({kind: LIVE}) for kind in ("text/html", "text/markdown", "text/latex", "text/plain")]
    displays += [frame(pd.DataFrame({"label": [LIVE[:40]]})), shown({"application/javascript": "alert(1)"})]
    left_open = new_markdown_cell("```\nnot closed")
    named = turn("B", head=f"Done · {LIVE[:60]}")
    text = report(save(by_model, left_open, turn(LIVE, LIVE, *displays), named, cell("x", printed(LIVE))), to)
    page = bs4.BeautifulSoup(as_html(text, to), "html.parser")
    assert "<script>alert(1)</script>" in page.text and "1 cell of text" in page.text
    assert not page(["script", "iframe", "link"]) and not page(src=True) and not page(onerror=True)
    assert not page(href=re.compile("javascript")) and (to in ("html", "ipynb") or "{{<" not in text)


def test_the_page_needs_no_other_file(folder):
    (folder / "my map.png").write_bytes(base64.b64decode(PNG))
    (folder.parent / "outside.png").write_bytes(b"private")
    source = "![](my%20map.png) ![](attachment:a.png) ![](../outside.png) ![](https://example.org/a.png) $x^2$"
    prose = new_markdown_cell(source, attachments={"a.png": {"image/png": PNG}})
    styled = pd.DataFrame({"a": [1]}).style.map(lambda _: "background-color: red; position: fixed").to_html()
    ran = squilla("report", save(prose, cell("x", shown({"text/html": styled}))), "-o", "-")
    page = bs4.BeautifulSoup(ran.stdout, "html.parser")
    assert [tag["src"] for tag in page(src=True)] == [f"data:image/png;base64,{PNG}"] * 2
    assert page.math.msup and page.td["style"] == "background-color:red"
    assert "outside.png is not in the report" in ran.stderr and ran.stderr.count("Warning") == 2


def test_a_plotly_chart_is_drawn_in_html_and_named_as_missing_elsewhere(folder):
    chart = {"data": [{"type": "bar", "x": ["</script>"], "y": [1]}], "layout": {}}
    name = save(cell("fig", shown({"application/vnd.plotly.v1+json": chart})))
    page = report(name, "html")
    assert "data-chart=" in page and "plotly.js v" in page and "&lt;/script&gt;" in page
    ran = squilla("report", name, "--to", "md", "-o", "-")
    assert "chart is left out" in ran.stdout and "cell 1: a Plotly chart is left out" in ran.stderr


def test_a_users_error_is_shown_without_its_code(folder):
    ran = squilla("report", save(cell("1 / 0", error("ZeroDivisionError", "by zero"))), "-o", "-")
    assert "ZeroDivisionError: by zero" in ran.stdout and "hidden_code" not in ran.stdout and "cell 1" in ran.stderr


def test_the_title_and_a_parameter_come_from_the_notebook(folder):
    front = new_raw_cell("---\ntitle: Sites\nauthor: [Ann, {name: Bo}]\nfilters: [a.lua]\n---")
    cells = [front, cell("year = 2"), turn("Sum $`site` in $`year`")]
    text = report(save(*cells, papermill={"parameters": {"site": "Oslo", "year": 1}}), "qmd")
    assert text.startswith('---\ntitle: "Sites"\nauthor: "Ann, Bo"\nengine: markdown')
    assert "** Sum Oslo in `year`" in text and "lua" not in text


def test_a_turn_without_a_record_is_read_from_its_output(folder):
    output = answered("A", "It is **so**.\n\nProposed cell, not run:\nhidden()") | {"metadata": {}}
    text = report(save(cell("%agent A", output)))
    assert "It is **so**." in text and "hidden" not in text


def test_nothing_is_overwritten_unasked(folder):
    name = save(turn("A"))
    assert squilla("report", name).stdout == "Wrote a-report.html\n"
    (folder / "a-report.html").write_text("mine")
    for options, cause in [
        ((), "--force"),
        (("-o", name, "--force"), "the notebook itself"),
        (("-o", "."), "not a file"),
        (("-o", "a.docx"), "Quarto"),
        (("-o", "a-report.html/b.md"), "can't be written"),
    ]:
        ran = squilla("report", name, *options)
        assert ran.exit_code == 2 and cause in ran.stderr
    assert (folder / "a-report.html").read_text() == "mine"
    assert squilla("report", name, "--force").exit_code == squilla("report", name, "-o", "out/b.md").exit_code == 0
    assert all("Fine." in (folder / name).read_text("utf-8") for name in ("a-report.html", "out/b.md"))


@needs_links
def test_a_report_follows_no_link(folder):
    (folder.parent / "private.png").write_bytes(b"private")
    (folder / "a.png").symlink_to(folder.parent / "private.png")
    (folder / "a-report.html").symlink_to(folder.parent / "elsewhere")
    name = save(new_markdown_cell("![](a.png)"))
    assert "base64" not in report(name) and "leads through a link" in squilla("report", name, "--force").stderr


@pytest.mark.parametrize(
    ("path", "has", "lacks"),
    [
        ("cab7672/notebooks/commands", ["Double the depth.", "1 undone turn", "Scripted model"], ["notes are gone"]),
        ("cab7672/notebooks/kernel", ["The total is 1650.", '"name": "w"', "data:image/png"], ["df.head()"]),
        ("cab7672/notebooks/many", ["4 items", "The deepest is 33."], ["plain-word"]),
        ("f8aa4ff/notebooks/undo", ["1 site is deeper.", "2 undone turns"], ["to cm", "shallow sites", "Restored"]),
        ("f8aa4ff/notebooks/cells", ["Convert the depths to km.", "4 cells of code"], ["/= 1000", "It stands in"]),
    ],
)
def test_earlier_releases_notebooks_give_reports(folder, path, has, lacks):
    text = report(shutil.copy(FIXTURES / f"release_{path}.ipynb", folder))
    assert [part for part in has if part not in text] == [part for part in lacks if part in text] == []


PATIENTS = pd.DataFrame({"surname": ["Okafor", "Lindqvist"], "age": [41, 67]})


@pytest.mark.parametrize(
    "shows",
    [
        lambda **options: cell("patients", frame(PATIENTS), **options),
        lambda **options: cell("print(patients)", printed(str(PATIENTS)), **options),
        lambda **options: cell("%agent Who?", answered("Who?", "Write to ann.okafor@clinic-north.no."), **options),
    ],
    ids=["a table", "a print", "an answer"],
)
def test_peoples_data_is_reported_only_once_its_cell_is_tagged(folder, shows):
    contact = new_markdown_cell("Questions to lab@field-station.no")
    refused = squilla("report", save(contact, shows()))
    assert refused.exit_code == 1 and "cell 2: people" in refused.stderr and "cell 1" not in refused.stderr
    assert "okafor" not in refused.output.lower() and not (folder / "a-report.html").exists()
    assert "okafor" not in report(save(contact, shows(tags=["remove-output"]))).lower()
    assert "okafor" in report(save(contact, shows(tags=["squilla-allow-people"]))).lower()
