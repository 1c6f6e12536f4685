"""The outputs of the user's cells and of the agent's code, as a loopback server receives them from a real kernel."""

import json
import re

import nbformat
import pytest
from support.page import code, markdown
from support.server import status

REGRESSION = """\
import numpy as np, pandas as pd, statsmodels.formula.api as smf, warnings
df = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 13)), columns=["y", *(f"x{n}" for n in range(12))])
ols = smf.ols("y ~ " + " + ".join(df.columns[1:]), df).fit()"""
WARNED_SUMMARY = "for n in range(30): warnings.warn(f'did not converge {n}' + ' at all' * 20)\nols.summary()"
RICH = """\
import pandas as pd
from IPython.display import HTML, JSON, Markdown, Math
frame = pd.DataFrame({'a': range(100, 140)})
print('fir' + 'st'); display(frame); print('sec' + 'ond')
display(Markdown('*%d*' % 41), HTML('<p>%d</p>' % 42), Math('x^%d' % 43), JSON({'n': 40 + 4}))
frame.head(1).style"""
RICH_IN_ORDER = r"(?s)first\n.*\n20  120\n.*second\n\*41\*\n.*42\n.*x\^43\$\n.*\"n\": 44.*\| 0 \| 100 \|"
CHARTS = [
    "import pandas as pd\ndf = pd.DataFrame({'site': ['Oslo', 'Lima'], 'depth': [12.5, 40.25]})",
    "import seaborn as sns\nsns.barplot(df, x='site', y='depth');",
    "import plotly.express as px\npx.line(df, x='site', y='depth')",
    "import altair as alt\nalt.Chart(df).mark_point().encode(x='site', y='depth')",
    "import bokeh.plotting as bp\nbp.output_notebook()\np = bp.figure(); p.scatter(df.index, df.depth); bp.show(p)",
]


def sent(server):
    content = server.said("user")[-1]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def pictures(server):
    return json.dumps(server.requests[-1]).count("data:image/png")


def result_of(kernel, server, source):
    server.script([("run_python", {"code": source})])
    kernel.last = kernel.run("%agent -y go")
    return server.said("tool")[-1]


def coefficients(kernel, text):
    wanted = kernel.value("{name: f'{value:.4f}' for name, value in ols.params.items()}")
    return [name for name, value in wanted.items() if re.search(rf"\n{name} +{value} ", text)]


@pytest.mark.parametrize("prompt", ["Explain the regression.", "Was bedeutet das?"])
def test_a_regression_two_cells_up_keeps_every_coefficient(page, kernel, server, prompt):
    page(REGRESSION, WARNED_SUMMARY, "df.shape", f"%agent {prompt}").run_all()
    assert len(coefficients(kernel, sent(server))) == 13 and sent(server).count("UserWarning") <= 3


def test_a_far_output_gets_room_when_it_is_asked_about_even_after_it_was_sent_in_short(page, kernel, server):
    nb = page(REGRESSION, "ols.summary()", *(f"v{n} = {n}" for n in range(8)), "%agent Hello")
    nb.run_all()
    assert coefficients(kernel, sent(server)) == []
    assert re.search(rf'\n\[… \d+ lines left out; read_cell\("{nb.id(1)}"\) gives all …\]\n', sent(server))
    nb.add("%agent Explain the regression.")
    assert len(coefficients(kernel, sent(server))) == 13
    nb.add("%agent More on the regression.")
    assert "→ Output" not in sent(server)


def test_the_room_for_outputs_follows_the_window(kernel, server):
    for _ in range(5):
        kernel.run("for n in range(3000): print('row', n)")
    sizes = []
    for window in (1_000_000, 64_000, 16_000, 4_096):
        kernel.run(f"%squilla reset\n%config Squilla.context_window = {window}\n%agent --fresh Go on")
        sizes.append(len(sent(server)))
        assert sizes[-1] < window and not re.search(r"(?m)^(?!row \d+$)(r|ro|row.*|ow.*|w \d+|\d+)$", sent(server))
    assert sizes == sorted(set(sizes), reverse=True) and sizes[0] < 55_000 and sizes[-1] < 3_000


def test_rich_outputs_are_read_in_order_in_the_users_cell_and_in_the_agents_code(kernel, server):
    kernel.run(RICH)
    result = result_of(kernel, server, RICH)
    assert re.search(RICH_IN_ORDER, sent(server)) and re.search(RICH_IN_ORDER, result)
    assert " object>" not in sent(server) + result and result.count("| 0 | 100 |") == 1


@pytest.mark.parametrize("source", ["link", "file"])
def test_rich_outputs_are_read_from_a_cell_that_has_not_run_in_this_kernel(page, server, source):
    data = {"text/plain": "<IPython.core.display.HTML object>", "text/html": "<table><td>Oslo<td>12.5"}
    nb = page(code("report()", outputs=[nbformat.v4.new_output("display_data", data)]), source=source)
    nb.add("%agent go")
    assert "| Oslo | 12.5 |" in sent(server)


def test_a_display_is_read_in_its_last_state_and_many_displays_lose_no_text(kernel, server):
    source = "from IPython.display import HTML\nbar = display(HTML('<p>epoch 0'), display_id=True)\n"
    source += "bar.update(HTML('<p>epoch %d' % 9))\nfor n in range(60): display(HTML(f'<p>part {n}'))"
    kernel.run(source)
    result = result_of(kernel, server, source)
    for text in (sent(server).partition("→ Output")[2], result):
        assert re.findall(r"epoch (\d)", text) == ["9"] and re.findall(r"part (\d+)", text) == list(map(str, range(60)))


def test_charts_far_above_are_seen_or_described_when_the_prompt_is_about_charts(page, server):
    page(*CHARTS, *(f"v{n} = {n}" for n in range(6)), markdown("Notes"), "%agent Critique my charts.").run_all()
    described = re.findall(r"(?m)^(\w+) chart, with no title\n(?:  .*\n)*  .*12.5, 40.25", sent(server))
    assert described == ["matplotlib", "Plotly", "Altair", "Bokeh"] and pictures(server) == 1
    assert "Loading BokehJS" not in sent(server) and len(sent(server)) < 3_500


def test_a_model_that_cannot_see_gets_words_for_the_agents_plot(kernel, server):
    plot = "import matplotlib.pyplot as plt\nplt.plot([3, 2 ** 3]); plt.ylabel('de' + 'pth');"
    server.script([("run_python", {"code": plot})], status(400, {"error": {"message": "no image input"}}))
    kernel.run("%agent -y go")
    request = json.dumps(server.requests[-1], ensure_ascii=False)
    assert pictures(server) == 0 and "y: 3, 8" in request and 'y axis \\"depth\\"' in request


def test_a_figure_drawn_as_svg_is_described(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\nplt.figure();")
    kernel.run("%config InlineBackend.figure_formats = ['svg']")
    try:
        assert "y: 3, 8" in result_of(kernel, server, "plt.plot([3, 8]);")
    finally:
        kernel.run("%config InlineBackend.figure_formats = ['png']")


def test_a_plot_that_is_redrawn_in_a_loop_is_sent_in_its_last_state(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\nfrom IPython.display import clear_output")
    kernel.run("for n in range(3):\n    clear_output(wait=True); plt.plot([n, 9]); plt.show()")
    kernel.run("%agent go")
    assert pictures(server) == 1 and re.findall(r"y: (\d), 9", sent(server)) == ["2"]


def test_figures_in_widgets_are_seen_and_described(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\n%matplotlib widget")
    try:
        kernel.run("plt.plot([5, 2 * 3]);")
        result_of(kernel, server, "plt.figure(); plt.plot([1, 9]);")
        assert "y: 5, 6" in json.dumps(server.requests[0]) and pictures(server) == 2
    finally:
        kernel.run("plt.close('all')\n%matplotlib inline")


def test_a_tools_figure_that_is_both_shown_and_returned_is_sent_once(kernel, server):
    kernel.run("import matplotlib.pyplot as plt\ndef draw():\n    plt.plot([1, 2])\n    return plt.gcf()")
    server.script([("draw", {})])
    assert len(kernel.run("%agent -y -t draw go").shown("image/png")) == pictures(server) == 1


def test_a_small_window_gets_only_the_picture_of_the_cell_above(kernel, server):
    for _ in range(2):
        kernel.run("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    kernel.run("%config Squilla.context_window = 4096\n%agent Compare the plots.")
    assert pictures(server) == 1


def test_nothing_of_a_chart_or_a_rich_output_is_sent_below_samples(page, server):
    nb = page("%squilla privacy schema", "import pandas as pd\ndf = pd.read_csv('d.csv')", *CHARTS[1:], "df.style")
    (nb.kernel.folder / "d.csv").write_text("site,depth\nZanzibar,7531.5\nQuito,8642.5\n")
    nb.run_all()
    server.script([("run_python", {"code": source}) for source in (*CHARTS[1:], "df.style")])
    nb.add("%agent -y Critique the charts.", answers=["n"] * 5)
    assert not re.search("Zanzibar|7531|data:image", json.dumps(server.requests))
    assert ["withheld" in result for result in server.said("tool")] == [True] * 5


def test_a_secret_in_a_chart_is_masked(kernel, server):
    plot = "plt.plot([1]); plt.title(api_key);"
    kernel.run("import matplotlib.pyplot as plt\napi_key = 'q7Zx81Lm' + 'P0aa93KdT5'")
    kernel.run(plot)
    refusal = status(400, {"error": {"message": "no image input"}})
    server.script(refusal, refusal, [("run_python", {"code": plot})])
    kernel.run("%agent -y Look at $`plt.figure().suptitle(api_key).figure`")
    request = json.dumps(server.requests[-1])
    assert "q7Zx81LmP0" not in request and request.count('titled \\"[masked:api_key]') == 3


def test_all_the_code_is_sent_before_any_table_if_it_fits(page, server):
    steps = [f"step_{n} = {n}  # {'a long remark ' * 25}\nprint('row {n} ' * 200)  # end of {n}" for n in range(24)]
    page(*steps, "%agent Is there a leak?").run_all()
    context = server.said("user")[0]
    assert all(step in context for step in steps) and "row 13 row 13" in context and "[output left out]" in context


@pytest.mark.parametrize(("level", "is_sent"), [("samples", True), ("schema", False)])
def test_a_numeric_columns_range_is_sent_where_privacy_allows(level, is_sent, kernel, server):
    kernel.run(f"%squilla privacy {level}\nimport pandas as pd")
    kernel.run("weather = pd.DataFrame({'wind': [10 / 3] * 500 + [2 * 524.18, None] + [5] * 500})")
    kernel.run("%agent Is anything odd?")
    context = server.said("user")[0]
    assert ("from 3.33333 to 1048.36" in context) == ("1048" in context) == is_sent
