"""[tool.squilla] in pyproject.toml."""

import pytest

from squilla_nb.errors import UsageError
from squilla_nb.notebook.setup.origins import Origins
from squilla_nb.notebook.setup.project_limits import limits_for
from squilla_nb.notebook.setup.settings import Squilla


def project(folder, lines, encoding="utf-8"):
    (folder / "pyproject.toml").write_text(f"[tool.squilla]\n{lines}\n", encoding=encoding)


@pytest.mark.parametrize(
    ("name", "written", "wanted", "applies"),
    [
        ("privacy", '"schema"', "samples", "schema"),
        ("privacy", '"schema"', "none", "none"),
        ("approve", '"all"', "ask", "ask"),
        ("approve", '"auto"', "ask", "ask"),
        ("approve", '"ask"', "all", "ask"),
        ("approve", '"none"', "ask", "none"),
        ("budget", "1", 5.0, 1),
        ("budget", "0.5", None, 0.5),
        ("budget", "100", 5.0, 5.0),
    ],
)
def test_the_stricter_value_applies(folder, name, written, wanted, applies):
    project(folder, f"{name} = {written}")
    settings = Squilla(**{name: wanted})
    settings.limits = limits_for(folder)
    assert (getattr(settings, name), settings.wanted(name)) == (applies, wanted)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_cannot_loosen_the_one_above(folder, encoding):
    project(folder, 'privacy = "none"', encoding)
    (folder / "nb").mkdir()
    project(folder / "nb", 'privacy = "schema"')
    settings = Squilla()
    settings.limits = limits_for(folder / "nb")
    assert settings.privacy == "none"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[tool.squilla]\nprivacy = schema", "not valid TOML"),
        ('[tool.squilla]\nprivcy = "none"', 'no setting "privcy"'),
        ('[tool.squilla]\nmodel = "acp:sh"', 'no setting "model"'),
        ("[tool.squilla]\nprivacy = true", "one of 'samples'"),
        ('[tool.squilla]\napprove = ["ask"]', "one of 'all'"),
        ('[tool.squilla]\nbudget = "5"', "number of dollars"),
        ("[tool.squilla]\nbudget = nan", "number of dollars"),
        ("[tool]\nsquilla = 1", "not a table"),
        ('[tool.squilla_nb]\nprivacy = "none"', "Name it [tool.squilla]"),
    ],
)
def test_bad_input_gives_one_line_with_the_file_and_the_cause(folder, text, cause):
    (folder / "pyproject.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        limits_for(folder)
    (line,) = str(raised.value).splitlines()
    assert str(folder / "pyproject.toml") in line and cause in line


def test_damage_is_ignored_in_a_file_that_has_no_settings_of_ours(folder):
    (folder / "pyproject.toml").write_text('[project\ndependencies = ["squilla-nb"]')
    assert limits_for(folder) == []


def test_each_setting_has_its_origin(folder, monkeypatch):
    from traitlets.config import Config

    monkeypatch.setenv("SQUILLA_APPROVE", "none")
    project(folder, 'budget = 1\napprove = "all"')
    settings = Squilla(config=Config({"Squilla": {"max_retries": 1}}))
    origins = Origins(settings)
    settings.limits = limits_for(folder)
    settings.extra_headers = {"key": "hidden"}
    assert {name: origins.of(name) for name in ("approve", "budget", "max_retries", "extra_headers", "privacy")} == {
        "approve": "SQUILLA_APPROVE",
        "budget": str(folder / "pyproject.toml"),
        "max_retries": "the IPython configuration",
        "extra_headers": "this kernel",
        "privacy": "the default",
    }
    assert "hidden" not in str(origins.lines()) and "approve all" in origins.lines()[-1]


def test_nothing_in_a_notebook_loosens_the_project(kernel, server, folder):
    kernel.run("%squilla approve all\nname = 'Larsen'.upper()")
    project(folder, 'privacy = "schema"\napprove = "ask"')
    assert "Privacy: schema" in kernel.run("%squilla privacy samples").printed
    server.script([("run_python", {"code": "mark('ran')"})], "No.")
    cell = kernel.run("%agent -y Go")
    assert not (folder / "ran").exists() and "LARSEN" not in str(server.said("user"))
    assert "pyproject.toml" in cell.text and "use -y" not in cell.text
    assert f"From {folder / 'pyproject.toml'}: approve ask, privacy schema." in kernel.run("%squilla status").printed

    project(folder, "budget = 0")
    asked = len(server.requests)
    assert "budget" in kernel.attempt("%agent --budget 9 Again").text and len(server.requests) == asked
    project(folder, "budget = ")
    assert "not valid TOML" in kernel.attempt("%agent More").error and len(server.requests) == asked
    (folder / "pyproject.toml").unlink()
    assert "Approval: all" in kernel.run("%squilla approve").printed
