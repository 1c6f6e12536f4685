"""What is granted to a confined copy is what read_file may read unasked."""

import os
from pathlib import Path

import pytest
from support.system import not_on_windows

from squilla_nb.tools.files.readable import QUICK, THOROUGH, Reach, ReadableFiles
from squilla_nb.tools.files.workspace import Workspace

pytestmark = not_on_windows("only Linux confines")
FILES = """a.csv .env .env.example data/b.csv data/deep/c.csv mixed/d.csv mixed/deep/id_rsa mixed/other/e.csv
    .ssh/config .squilla/journal.jsonl secrets/f.csv données/é.csv key.PEM old.env.bak""".split()  # noqa: SIM905


def make(names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def granted(grants, names):
    return {name for name in names if any(Path(name).resolve().is_relative_to(path) for path in grants.paths)}


def test_the_grants_agree_with_read_file(folder):
    make(FILES)
    grants = ReadableFiles().under(str(folder), QUICK)
    assert granted(grants, FILES) == {name for name in FILES if not Workspace(".").is_guarded(name)}
    assert grants.is_complete and str(folder / "data") in grants.paths


def test_a_key_file_that_appears_later_is_not_granted(folder):
    make(["data/deep/a.csv"])
    files = ReadableFiles()
    assert files.under(str(folder), QUICK).paths == [str(folder)]
    make(["data/deep/.env"])
    assert files.under(str(folder), QUICK).paths == [str(folder / "data/deep/a.csv")]


def test_neither_a_link_nor_a_pipe_is_granted(folder):
    make(["a.csv", "../outside/b.csv"])
    Path("link").symlink_to("../outside")
    os.mkfifo("pipe")
    assert ReadableFiles().under(str(folder), QUICK).paths == [str(folder / "a.csv")]


@pytest.mark.parametrize("reach", [Reach(2, 99, 99), Reach(99, 1, 99), Reach(99, 99, 1)])
def test_what_is_out_of_reach_is_not_granted(reach, folder):
    make(FILES)
    files = ReadableFiles()
    grants = files.under(str(folder), reach)
    assert not grants.is_complete and granted(grants, FILES) < granted(files.under(str(folder), THOROUGH), FILES)
