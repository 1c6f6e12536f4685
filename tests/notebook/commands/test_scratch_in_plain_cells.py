"""Scratch code in the cells that Keep as cells and an export make."""

import nbformat
import pytest
from support.analysis import python
from support.kernel import needs_clicks

from squilla_nb.notebook.commands.export.scratch_code import only_looks

OTHERS = [
    "import datetime\nimport pandas as pd\ndf = pd.read_csv('a.csv')",
    "fig, ax = subplots()\nax.plot(df.x, limit)",
]
PLOT = "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.plot(masses)"
CHANGES = "masses = masses[:1]\nprint(masses[0] + 0.25)"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("df.mass.mean()", True),
        (PLOT, True),
        ("import pandas as pd\ncounts = pd.crosstab(df.a, df.b)\ncounts", True),
        ("df = df.dropna()\ndf.mean()", False),
        ("limit = 3", False),
        ("total = 3", False),
        ("part = df\npart['x'] = 0", False),
        ("df.dropna(inplace=True)", False),
        ("from datetime import datetime", False),
        ("open('notes.txt', 'w')", False),
        ("!ls", False),
        ("%cd ..", False),
        ("requests.post(url)", False),
    ],
)
def test_which_code_may_run_in_a_plain_cell(code, expected):
    assert only_looks(code, OTHERS, ["%%agent\nRound the total."]) == expected


@needs_clicks
@pytest.mark.parametrize("edits", [False, True], ids=["as written", "edited"])
def test_a_kept_plot_is_drawn_again_and_what_would_change_a_variable_is_not_run(page, server, kernel, edits):
    server.script(python("masses.sum", CHANGES, PLOT, scratch=True), "The first is 4000.25.")
    nb = page("masses = [4000.0, 5000.0]", "%%agent -y\nPlot them.")
    nb.run_all()
    if edits:
        nb.edit(1, "ax.plot", "ax.hist")
    nb.press(1, "keep")
    assert nb.sources[2].endswith("commented out.\n# masses = masses[:1]\n# print(masses[0] + 0.25)")
    assert nb.sources[3] == (PLOT.replace("ax.plot", "ax.hist") if edits else PLOT) and len(nb.cells) == 5
    for _ in range(2):
        assert sum("image/png" in output.get("data", {}) for output in nb.cells[3]["outputs"]) == 1
        nb.restart(), nb.run_all()
    assert kernel.value("masses") == [4000, 5000] and len(server.requests) == 2


def test_an_export_has_the_scratch_code_that_its_answer_rests_on(kernel, server, folder):
    server.script(python("len(masses)", CHANGES, PLOT, scratch=True), "The first is 4000.25.")
    kernel.run("masses = [4000.0, 5000.0]")
    kernel.run("%agent -y Plot them.")
    kernel.run("%squilla export out.ipynb")
    code = [cell.source for cell in nbformat.read(folder / "out.ipynb", 4).cells if cell.cell_type == "code"]
    assert code[-1] == PLOT and code[-2].endswith("# print(masses[0] + 0.25)") and "len(masses)" not in code
