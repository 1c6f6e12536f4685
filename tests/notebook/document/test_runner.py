"""Reading the command line of the program that runs a notebook."""

import pytest

from squilla_nb.notebook.document.runner import located, parsed


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("/env/bin/python3.12 /env/bin/papermill nb/a.ipynb out/a.ipynb", ("nb/a.ipynb", "out/a.ipynb", None)),
        ("python -X utf8 -m papermill -p other b.ipynb --cwd nb a.ipynb -", ("a.ipynb", "-", "nb")),
        (r"C:\env\Scripts\papermill.exe --cwd=nb -k python3 a.ipynb", ("a.ipynb", None, "nb")),
        ("papermill - out.ipynb", ("-", "out.ipynb", None)),
        ("python jupyter-nbconvert --output b.ipynb --execute a.ipynb", ("a.ipynb", None, None)),
        ("python -m nbconvert --execute a.ipynb b.ipynb", (None, None, None)),
        ("python jupyter-execute a.ipynb --output=b.ipynb", ("a.ipynb", None, None)),
        ("python jupyter-lab papermill a.ipynb", None),
        ("python -m", None),
        ("", None),
    ],
)
def test_a_command_line_names_its_notebook(line, found):
    command = parsed(line.split())
    assert (command and (command.notebook, command.output, command.cwd)) == found


def test_a_path_is_read_from_where_it_was_typed(folder, monkeypatch):
    for name in ("a.ipynb", "nb/a.ipynb"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    monkeypatch.setenv("PWD", "/out/of/date")
    assert located("a.ipynb", folder / "nb", None) == folder / "nb" / "a.ipynb"
    assert located("a.ipynb", folder / "nb", "nb") == folder / "a.ipynb"
    assert located("nb/a.ipynb", folder / "nb", str(folder / "nb")) == folder / "nb" / "a.ipynb"
    assert located("s3://bucket/a.ipynb", folder, None) is None
