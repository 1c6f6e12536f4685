"""What the model is told about the kernel, checked on the requests that a loopback server received."""

import json
import re

import pytest
from support.kernel import Kernel
from support.server import status

FRAME = "import pandas as pd\ndf = pd.DataFrame({'site': ['Oslo', 'Lima'], 'depth': [12.5, 40.25]})"


def told(kernel, server, prompt="go"):
    kernel.run(f"%agent {prompt}")
    return server.said("user")[-1]


def test_the_model_is_told_the_cells_their_outputs_and_errors_and_the_variables(kernel, server):
    kernel.run(f"{FRAME}\nprint('load' + 'ed')\n6 * 7")
    kernel.run("await asyncio.sleep(0)\nprint('await' + 'ed')")
    kernel.attempt("df['dept']")
    message = told(kernel, server, "why did that fail?")
    wanted = [
        "6 * 7",
        "loaded\n42",
        "awaited",
        "KeyError: 'dept'",
        "2 rows × 2 columns",
        "'site' str, such as 'Oslo', 'Lima'",
    ]
    assert [words for words in wanted if words not in message.replace("object", "str")] == []
    assert message.endswith("</kernel>\n\nwhy did that fail?") and "interactiveshell" not in message


def test_only_what_is_new_is_told_and_earlier_messages_stay_identical(kernel, server):
    kernel.run("kept, changed, gone = 'same', [1], 3")
    told(kernel, server)
    kernel.run("%squilla status")
    assert told(kernel, server, "again") == "again"
    kernel.run("changed.append(2); del gone")
    message = told(kernel, server)
    assert "- changed: list, 2 items: [1, 2]" in message and "Deleted: gone" in message and "kept" not in message
    first, last = server.requests[0], server.requests[-1]
    assert (first["tools"], first["messages"]) == (last["tools"], last["messages"][:2])


def test_context_is_told_again_after_a_rollback_or_a_reset(kernel, server):
    kernel.run("x = 'needle'")
    server.script(status(401))
    kernel.attempt("%agent lost")
    assert "- x: str" in told(kernel, server)
    kernel.run("%squilla reset")
    assert "x = 'needle'" in told(kernel, server)


@pytest.mark.kernel
def test_a_cell_that_failed_before_the_extension_was_loaded_is_known(folder, server):
    with Kernel(folder) as kernel:
        kernel.attempt("int('x1')")
        kernel.run(f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}")
        assert "invalid literal" in told(kernel, server)


def test_summaries_fit_each_library_and_compute_nothing(kernel, server):
    kernel.run(
        "import numpy as np, polars as pl, xarray as xr, dask, dask.array as da\n"
        "def spy(*_, **__): mark('computed')\n"
        "a = np.arange(6.).reshape(2, 3)\np = pl.DataFrame({'n': [7, 8]})\nlazy = p.lazy().map_batches(spy)\n"
        "chunks = da.from_delayed(dask.delayed(spy)(), (4,), float)\nsoon = dask.delayed(spy)()\n"
        "ds = xr.Dataset({'t': ('x', chunks), 'u': ('x', [5, 6, 7, 8])})\nnumbers = (mark('computed') for _ in 'x')"
    )
    server.script([("inspect_variable", {"name": name}) for name in ("lazy", "chunks", "soon", "ds", "numbers")])
    kernel.run("%agent see $`lazy`, $`chunks` and $`ds`")
    wanted = ["shape (2, 3), float64: 0.0, 1.0", "'n' Int64, such as 7, 8", "LazyFrame (lazy", "shape (4,)"]
    wanted += ["t (x) float64 (not loaded)", "u (x) int64: 5, 6, 7"]
    assert [words for words in wanted if words not in server.said("user")[0]] == []
    assert "Columns: n" in server.said("tool")[0] and not (kernel.folder / "computed").exists()


def test_a_tensor_is_summarised(kernel, server):
    pytest.importorskip("torch", reason="torch is too large to install for the tests")
    kernel.run("import torch\nw = torch.arange(6.).reshape(2, 3).requires_grad_()\nm = torch.empty(2, device='meta')")
    message = told(kernel, server)
    assert "shape (2, 3), torch.float32, on cpu: 0.0, 1.0, 2.0" in message and "on meta" in message


def test_no_library_is_imported_for_the_context(new_kernel, server):
    kernel = new_kernel()
    kernel.run("x = [1, {'a': object()}]\n%agent go $`x`")
    assert kernel.value("sorted({'pandas', 'polars', 'numpy', 'xarray', 'torch'} & {*__import__('sys').modules})") == []


def test_a_hostile_namespace_gives_a_small_context_that_states_its_omissions(kernel, server):
    kernel.run(
        "import numpy as np, pandas as pd\nfor n in range(500): globals()[f'v{n}'] = list(range(n))\n"
        "class Bad:\n  def __repr__(self): mark('ran'); raise ValueError\n"
        "  def __getattr__(self, _): mark('ran'); time.sleep(600)\n"
        "bad = Bad(); held = {'a': [bad]}; loop = []; loop.append(loop); huge = 10 ** 5000\n"
        "wide = pd.DataFrame(np.zeros((120_000, 420))); text = 'x' * 5_000_000\nprint(text[:100_000])"
    )
    message = told(kernel, server, "look at v3")
    wanted = ["120,000 rows × 420 columns", "396 more columns", "5,000,000 characters", "- bad: Bad", "- v3: list"]
    assert [words for words in wanted if words not in message] == []
    assert re.search(r"\d+ left out; inspect_variable", message) and "characters left out" in message
    assert len(message) < 10_000 and not (kernel.folder / "ran").exists()


def test_inspect_variable_gives_more_and_runs_none_of_the_models_code(kernel, server):
    kernel.run(f"{FRAME}\ndef area(r):\n    return 3 * r * r")
    names = ["df", "df['depth']", "area", "dff", "mark('ran')", "df.pop"]
    server.script([("inspect_variable", {"name": name}) for name in names])
    assert not kernel.run("%agent go", stdin=True).prompts
    wanted = ["Oslo,12.5\nLima,40.25", "40.25", "3 * r * r", 'Did you mean "df"', "use run_python", "use run_python"]
    assert [words in result for words, result in zip(wanted, server.said("tool"), strict=True)] == [True] * 6


def test_agents_md_beside_the_notebook_joins_the_system_prompt_and_the_path_is_told(kernel, server, folder):
    (folder / "project").mkdir()
    (folder / "project" / "AGENTS.md").write_text("Use °C.\r\n", encoding="utf-16", newline="")
    (folder / "project" / "a.ipynb").write_text("{}")
    kernel.run(f"__session__ = {str(folder / 'project' / 'a.ipynb')!r}")
    assert f"Notebook: {folder.as_posix()}/project/a.ipynb" in told(kernel, server)
    assert server.said("system")[0].endswith("AGENTS.md:\nUse °C.")


def test_the_plots_of_the_last_four_cells_are_attached_once(kernel, server):
    for _ in range(5):
        kernel.run("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    told(kernel, server)
    told(kernel, server)
    assert json.dumps(server.requests[-1]).count("data:image/png") == 4


def test_values_go_into_the_prompt_whole_as_summaries_or_as_images(kernel, server):
    kernel.run(f"{FRAME}\nimport matplotlib.figure\nfig = matplotlib.figure.Figure(); ax = fig.subplots()")
    kernel.run(
        "essay = 'word ' * 20_000; big = pd.concat([df] * 5_000); many = list(range(10_000))\n%squilla privacy none"
    )
    message = told(kernel, server, "$`1 + 1`$`[3]` `a$` `b` $`essay` $`df` $`big` $`many` $`ax`")
    assert message.startswith("2[3] `a$` `b` " + "word " * 20_000) and "site,depth\nOslo,12.5\nLima,40.25\n" in message
    assert all(words in message for words in ["`big` (a summary", "10,000 rows", "9,970 more", "`ax` (attached"])
    assert json.dumps(server.requests[-1]).count("data:image/png") == 1


def test_the_context_command_shows_exactly_the_next_request_and_sends_nothing(kernel, server):
    server.script([("list_dir", {})])
    kernel.run("%agent first")
    kernel.run(FRAME)
    shown = kernel.run("%squilla context what's new?").printed
    assert len(server.requests) == 2 and re.search(r"About [\d,]+ tokens", shown)
    kernel.run("%agent what's new?")
    request = server.requests[-1]
    assert all(message["content"] in shown for message in request["messages"])
    assert all(json.dumps(item["function"]["parameters"]) in shown for item in request["tools"])


def test_the_system_prompt_and_built_in_schemas_are_short(kernel, server):
    told(kernel, server)
    size = len(server.said("system")[0]) + len(json.dumps(server.requests[0]["tools"]))
    assert size < 2_500 * 3  # such text has over three characters to a token


def test_a_proposed_cell_is_offered_unrun_and_stays_in_the_output(kernel, server):
    server.script([("propose_cell", {"code": "x = 1"}), ("propose_cell", {"code": "y = '<b>'"})])
    cell = kernel.run("%agent fix it", stdin=True)
    assert [payload["text"] for payload in cell.reply["payload"]] == ["x = 1", "y = '<b>'"]
    assert cell.text.endswith("x = 1\n\ny = '<b>'") and "&lt;b&gt;" in cell.html.partition("Proposed cell")[2]
    assert not kernel.value("'x' in globals()") and not kernel.run("%agent thanks").reply["payload"]


def test_keep_offers_the_code_that_worked(kernel, server):
    assert "no code" in kernel.run("%squilla keep").printed
    server.script([("run_python", {"code": code}) for code in ("a = 1", "1 / 0", "b = a")])
    kernel.run("%agent -y go")
    cell = kernel.run("%squilla keep")
    assert cell.reply["payload"][0]["text"] == cell.printed.strip() == "a = 1\n\nb = a"


@pytest.mark.parametrize("ask", ["%agent go", "%agent --bg -o h go\n%squilla wait", "%agent --each [1,2] -o done go"])
def test_a_variable_deleted_after_a_turn_is_freed(kernel, ask):
    kernel.run("import gc, weakref\nclass Big: pass\nbig = Big()\nalive = weakref.ref(big)")
    kernel.run(ask)
    kernel.run("del big\ngc.collect();")
    assert kernel.value("alive() is None")
