"""The file tools with Windows's spellings of paths, and with files that another program holds open."""

import os
import threading

import pytest
from support.system import on_windows
from support.turns import calls_of

from squilla_nb import tools
from squilla_nb.testing import call
from squilla_nb.tools.files.workspace import Workspace

pytestmark = on_windows


def use(name, approve="all", **arguments):
    return calls_of([call(name, **arguments)], tools.builtin(), approve=approve)[0]


@pytest.fixture
def table(folder):
    (folder / "Mes Données").mkdir()
    (path := folder / "Mes Données" / "東京 1.csv").write_bytes(b"old")
    return path


def test_every_spelling_of_a_path_inside_the_folder_is_read_without_asking(folder, table):
    relative = str(table.relative_to(folder))
    spellings = [relative, relative.upper(), f".\\{relative}", f"{folder.drive}{relative}", f"\\\\?\\{table}"]
    for path in [*spellings, str(table), str(table).lower(), table.as_posix(), str(table).removeprefix(table.drive)]:
        assert use("read_file", "none", path=path).result == "old", path
    assert use("glob_search", "none", pattern="mes données\\*.CSV").result == "Mes Données/東京 1.csv"
    assert use("grep_search", "none", pattern="old", path=str(folder).upper()).result == "Mes Données/東京 1.csv:1: old"


def test_no_spelling_of_a_path_outside_or_of_a_key_file_is_read_without_asking(folder):
    import win32api

    for path in (outside := folder.parent / "out.txt", keys := folder / "secrets.toml", folder / ".env"):
        path.write_text("secret")
    leaving = ["..\\out.txt", "a\\..\\..\\out.txt", f"{folder.drive}..\\out.txt", f"\\\\?\\{outside}"]
    leaving += [f"\\\\?\\{folder}\\..\\out.txt", str(outside).upper(), str(outside).removeprefix(outside.drive)]
    for path in [*leaving, ".ENV", os.path.basename(win32api.GetShortPathName(str(keys)))]:
        assert use("read_file", "none", path=path).status == "denied", path
    assert use("glob_search", "none", pattern="..\\*").status == "denied"


@pytest.mark.parametrize(
    ("paths", "says"),
    [
        (["NUL", "con.txt", "a\\COM1", "\\\\.\\NUL", "//./NUL", "//?/NUL"], "for a device"),
        ([".env.", ".env ", ".env::$DATA", "a.txt:hidden", ".. \\out.txt", "what?.txt", "\\??\\C:\\a"], "can't hold"),
    ],
)
def test_a_device_a_hidden_stream_or_a_name_that_windows_would_change_is_refused(folder, paths, says):
    for path in paths:
        for made in (use("read_file", path=path), use("write_file", path=path, content="a")):
            assert (made.status, says in made.result) == ("error", True), path
    assert os.listdir(folder) == []


def test_a_share_needs_approval_before_it_is_looked_at(folder, monkeypatch):
    looked_at = []
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: looked_at.append(str(path)) or str(path))
    assert Workspace(folder).is_guarded("\\\\server.invalid\\share\\a.txt")
    assert looked_at and not any("server" in path for path in looked_at)


def test_a_search_does_not_leave_through_a_junction(folder):
    import _winapi

    (outside := folder.parent / "outside").mkdir()
    (outside / "a.txt").write_text("secret")
    try:
        _winapi.CreateJunction(str(outside), str(folder / "door"))
    except OSError:
        pytest.skip("Wine can't make a junction")
    assert use("glob_search", "none", pattern="**/*").result == "door/"
    assert use("read_file", "none", path="door\\a.txt").status == "denied"


def test_a_file_that_another_program_reads_is_still_changed(table):
    with table.open("rb"):
        assert use("edit_file", path=str(table), old="old", new="a").status == "ok"
    assert {path: path.read_text() for path in table.parent.iterdir()} == {table: "a"}


def held_as_excel_does(path):
    import win32file

    reading_only = win32file.FILE_SHARE_READ
    return win32file.CreateFile(str(path), win32file.GENERIC_READ, reading_only, None, win32file.OPEN_EXISTING, 0, None)


def test_a_file_that_another_program_has_locked_is_left_whole_and_the_cause_is_named(table):
    handle = held_as_excel_does(table)
    made = use("write_file", path=str(table), content="new")
    handle.Close()
    assert made.status == "error" and "Another program has the file open" in made.result
    assert {path: path.read_text() for path in table.parent.iterdir()} == {table: "old"}


def test_a_write_waits_for_a_program_that_soon_lets_go(table, monkeypatch):
    handle, replace = held_as_excel_does(table), os.replace

    def let_go_after(*paths):
        threading.Timer(0.05, handle.Close).start()
        replace(*paths)

    monkeypatch.setattr(os, "replace", let_go_after)
    assert use("write_file", path=str(table), content="new").status == "ok"
    assert table.read_text() == "new"
