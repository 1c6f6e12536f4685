"""%squilla export. What it writes is run in another kernel."""

import datetime
import decimal
import fractions
import pathlib
import uuid

import nbformat
import pandas as pd
import pydantic
import pytest
from support.kernel import execute
from support.server import by_prompt, hang, status

from squilla_nb import Agent
from squilla_nb.notebook.commands.export.literals import as_code, definitions_for
from squilla_nb.testing import ScriptedModel

LOAD = "rows = [int(n) for n in open('data.txt').read().split()]"


def printed_by_export(kernel, last_cell):
    kernel.run("%squilla export out.ipynb")
    notebook = nbformat.read(kernel.folder / "out.ipynb", as_version=4)
    nbformat.validate(notebook)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert "squilla" not in "".join(code)
    return execute(kernel.folder, [*code, last_cell]).cells[-1].outputs[0].text


def test_an_exported_notebook_works_without_us_and_markdown_has_the_conversation(new_kernel, server, folder):
    kernel = new_kernel()
    (folder / "data.txt").write_text("1 2 3")

    def lab(id, code, check=True):
        return (kernel.run if check else kernel.attempt)(code, cell_id=id)

    setup = "from squilla_nb import tool\nimport dataclasses\n@dataclasses.dataclass\nclass Sum:\n    value: float\n"
    setup += "@tool(\n    concurrency='safe'\n)\nasync def note(n: int):\n    rows.append(n)\n%squilla tools add note"
    lab("setup", setup), lab("load", LOAD), lab("bad", "1 / 0", check=False)
    codes = [("run_python", {"code": code}) for code in ("oops", "total = sum(rows) # ```")]
    server.script([("note", {"n": 4}), *codes], '{"value": 10}', [("run_python", {"code": "total = 0"})])
    lab("a", "%agent -y --type Sum -o found Sum it"), lab("b", "%agent -y Spoil it")
    kernel.run("%squilla undo\n%squilla export out.md\n%squilla export out.md")
    assert printed_by_export(kernel, "print(total, found)") == "10 Sum(value=10.0)\n"
    assert all(
        part in (folder / "out.md").read_text("utf-8")
        for part in ["> Sum it", "````python\ntotal", "NameError", '{"value": 10}']
    )
    (folder / "mine.ipynb").write_text("precious")
    assert "exists already" in kernel.attempt("%squilla export mine.ipynb").error


def test_calls_of_a_function_that_needs_us_are_left_out_and_marked(new_kernel):
    kernel = new_kernel()
    kernel.run("def check():\n    return tool(lambda: 1, name='f').name\nname = check()\nprint(name)")
    kernel.run("def twice(tool):\n    return 2 * tool\nfour = twice(2)\n%agent Hi")
    assert printed_by_export(kernel, "print(four, 'name' in globals())") == "4 False\n"
    assert (kernel.folder / "out.ipynb").read_text("utf-8").count("is left out here") == 2


def test_a_map_is_exported_as_last_run_with_its_errors_and_its_frame(new_kernel, server):
    kernel = new_kernel()
    server.otherwise = by_prompt({"a": ['{"n": 1}'], "b": [status(400)], "c": ['{"n": 3}']})
    kernel.run("import pandas as pd, pydantic\nclass Label(pydantic.BaseModel):\n    n: int")
    kernel.run("df = pd.DataFrame({'word': list('abc')}, index=[5, 5, 6])")
    for sample in ("--sample 1", ""):
        kernel.run(f"%%agent --each df -j 1 {sample} --type Label -o labels\nCount:\n$`item.word`", cell_id="map")
    kernel.run("labels[0].n += 10")
    show = "print(labels, labels.errors, labels.to_frame().to_csv(), labels.to_frame().dtypes)"
    here = kernel.run(show).printed
    assert here.startswith("[Label(n=11), None, Label(n=3)] {1: ") and printed_by_export(kernel, show) == here
    exported = (kernel.folder / "out.ipynb").read_text("utf-8")
    assert exported.count("Asked of each item of `df`") == exported.count("2 of 3 have an answer") == 1


def test_the_handles_of_background_turns_work_in_an_export(new_kernel, server):
    kernel = new_kernel()
    server.otherwise = by_prompt({"go": [[("run_python", {"code": "x = 7"})], "Seven."], "wait": [hang()]})
    kernel.run("%agent --bg -y -o h go\n%agent --bg -o stopped wait\n%agent --bg --each ['a'] -o each Say")
    kernel.run("stopped.steer('Hurry'); stopped.stop()")
    kernel.run("answers = [await h, h.result(), h.turn.text, await each, x]\n%squilla wait")
    show = "print(answers, h.status, stopped.status, each.result().errors)"
    assert printed_by_export(kernel, show) == "['Seven.', 'Seven.', 'Seven.', ['done'], 7] ok cancelled {}\n"


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2),
        pd.Index(["a", None], name="it's"),
        pd.Index([0.5, float("nan")]),
        pd.Index([(1, 2), "b"], tupleize_cols=False),
        pd.Index([pd.Timestamp("2020-01-01").date(), None]),
        pd.CategoricalIndex(["a", "b"]),
        pd.DatetimeIndex(["2020-06-01 00:00:00.000000001", None], tz="Europe/Paris"),
        pd.to_timedelta([1, 2], unit="h"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.MultiIndex.from_arrays([[1, 1], pd.to_datetime(["2020-01-01", "2021-01-01"])], names=["id", "when"]),
    ],
    ids=lambda index: f"{type(index).__name__} of {index.dtype}",
)
def test_exported_results_keep_any_index(index):
    results = Agent(ScriptedModel(str.upper)).map_sync("$`item`", pd.Series(["a", "b"], index=index))
    code, namespace = as_code(results), {}
    exec(*definitions_for([code]), namespace)
    pd.testing.assert_frame_equal(eval(code, namespace).to_frame(), results.to_frame())


def test_a_hash_in_a_quoted_name_is_no_comment(kernel, server, folder):
    server.script("Hello.")
    kernel.run("%agent Hi")
    kernel.run('%squilla export "run #1.md"  # for Monday\'s talk')
    assert "Hello." in (folder / "run #1.md").read_text("utf-8")


def test_f4_an_export_stays_true(kernel, server, folder):
    edit = {"path": "in/rates.txt", "old": "2", "new": "2 3"}
    writes = [("write_file", {"path": "in/rates.txt", "content": "1\n2"}), ("edit_file", edit)]
    writes += [("write_file", {"path": "memo.md", "content": "Hi"})]
    read_back = [("run_python", {"code": "rates = open('in/rates.txt').read().split()\nprint(rates)"})]
    spoil = [("run_python", {"code": "rates = None"})]
    server.script(writes, read_back, "They add up to 4,321.", '{"value": "1.10"}', spoil, "All spoilt.")
    sources = ["from decimal import Decimal\nsite = 'Oslo'", "%agent -y Rates", "%agent --type Decimal -o fee Fee"]
    sources += ["%agent -y -o said Spoil", "%squilla undo", "%squilla export out.ipynb\n%squilla export out.md"]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata.tags = ["parameters"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / "a.ipynb")
    for cell in cells:
        kernel.run(cell.source, cell_id=cell.id)

    exported = nbformat.read(folder / "out.ipynb", 4).cells
    prose = "\n".join(cell.source for cell in exported if cell.cell_type == "markdown")
    log = (folder / "out.md").read_text("utf-8")
    assert "4,321†" in prose and "4,321†" in log and "was undone" in prose and "Turn 3 (undone)" in log
    assert "All spoilt" not in prose and "memo.md" in prose
    assert [cell.source for cell in exported if cell.metadata.get("tags") == ["parameters"]] == sources[:1]
    (elsewhere := folder / "elsewhere").mkdir()
    code = [cell.source for cell in exported if cell.cell_type == "code"]
    ran = execute(elsewhere, [*code, "print(rates, repr(fee), 'said' in globals())"])
    assert ran.cells[-1].outputs[0].text == "['1', '2', '3'] Decimal('1.10') False\n"
    assert not (elsewhere / "memo.md").exists()


@pytest.mark.parametrize(
    "value",
    [
        decimal.Decimal("1.10"),
        fractions.Fraction(1, 3),
        uuid.UUID(int=7),
        pathlib.Path("a/b"),
        datetime.timedelta(-1, 2, 3),
        b"\0",
        1 + 2j,
    ],
    ids=repr,
)
def test_a_typed_answer_keeps_its_type(value):
    (made,) = eval(as_code([value]), {})
    assert (made, type(made)) == (value, type(value))


def test_a_value_that_becomes_text_says_so():
    code = as_code({"a": pydantic.HttpUrl("https://example.org/")})
    assert eval(code) == {"a": "https://example.org/"} and "HttpUrl" in code
