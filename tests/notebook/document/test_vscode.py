"""Our VS Code extension and a real kernel, with a stand-in for the editor."""

import json
import re
import socket
import sys
import zipfile

import pytest
from click.testing import CliRunner
from support.server import chunks_of
from support.vscode_window import Window

from squilla_nb.cli import main
from squilla_nb.runtime import announcements

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="its named pipe is untried")
IMPORT = r'(?m)(?:^import .* from |await import\()"(\..*?)"'
FAILING = "print('adding')\nsum(mases)"
FIXED = "print('adding')\nsum(masses)"


def test_a_turn_reads_unsaved_cells_and_changes_them(kernel, server):
    with Window(kernel, "masses = [1, 2]", FAILING, "%%agent -y\nFix it.", "# never run:\r\n# Abisko") as window:
        window.run(0)
        window.call("insert", 4, "pasted = True", window.each("id")[0])
        _, broken, _, below, _ = ids = window.each("id")
        queued = window.each("uri")[1]
        server.script(
            [("read_cell", {"cell": broken}), ("read_cell", {"cell": below})],
            [("edit_cell", {"cell": broken, "source": FIXED, "run": True})],
            [("add_cell", {"source": "Fixed.", "kind": "markdown"}), ("delete_cell", {"cell": below})],
            "Done.",
        )
        window.run(2)
        assert "Abisko" in json.dumps(server.requests[1])
        assert window.each("source") == ["masses = [1, 2]", FIXED, "%%agent -y\nFix it.", "Fixed.", "pasted = True"]
        printed, result = window.each("outputs")[1]
        assert (printed["text"], result["data"], window.each("language")[3]) == (
            "adding\n",
            {"text/plain": "3"},
            "markdown",
        )
        assert (window.each("id")[:3], len(set(window.each("id"))), window.call("format")) == (ids[:3], 5, 5)
        assert kernel.run(FIXED, cell_id=queued).outputs == []  # it has run, so a Run All that had queued it skips it

        window.press(2, "Undo")
        window.said()
        assert window.each("source")[1:4] == [FAILING, "%%agent -y\nFix it.", "# never run:\n# Abisko"]


def test_code_stands_in_its_cell_and_the_buttons_work(kernel, server):
    server.script([("run_python", {"code": "total = sum(masses)\ntotal"})], "It is 3.", "It is 30.")
    with Window(kernel, "masses = [1, 2]", "%%agent -y\nAdd them up.") as window:
        window.run(0)
        window.run(1)
        written = window.each("source")[1]
        assert written.endswith("----\ntotal = sum(masses)\ntotal")

        window.press(1, "Undo")
        assert "total" in window.said()
        assert ("agent undone" in window.each("source")[1], kernel.value("'total' in dir()")) == (True, False)
        window.press(1, "Redo")
        assert (window.run_as_asked(), window.each("source")[1], kernel.value("total")) == ([1], written, 3)

        window.call("type", 0, "masses = [10, 20]")
        window.run(0)
        window.press(1, "Refresh")
        assert window.run_as_asked() == [1]
        assert ("It is 30." in json.dumps(window.each("outputs")), len(server.requests)) == (True, 3)

        window.call("insert", 1, "masses = [5]")
        window.run(1)
        window.run(2)
        kernel.until(lambda: window.call("bar", 2)[:1] == ["Refresh"])  # it is stale, but not out of date
        window.call("delete", 1)
        kernel.until(lambda: "Out of date" in window.call("bar", 1)[0])


@pytest.mark.parametrize("meanwhile", [("type", 0, "x = 'mine'"), ("close",)])
def test_a_changed_cell_or_a_closed_notebook_is_left_alone(kernel, server, meanwhile):
    with Window(kernel, "x = 1", "%%agent -y\nChange it.") as window:

        def reply(exchange):
            window.call(*meanwhile)
            exchange.stream(chunks_of([("edit_cell", {"cell": window.each("id")[0], "source": "x = 2"})]))

        server.script(reply, "I could not.")
        window.run(0)
        assert "I could not." in window.run(1).text
        assert (window.each("source")[0] != "x = 2", len(server.said("tool"))) == (True, 1)


def test_only_the_token_gets_in_and_only_one_live_window_is_believed(kernel):
    def status():
        return kernel.run("%squilla status", cell_id=uri).printed

    with Window(kernel, "%squilla status") as window:
        [uri], [announced] = window.each("uri"), announcements.announced("vscode")
        for greeting in (b'{"token": "wrong"}', b"GET / HTTP/1.1", b"null"):
            with socket.socket(socket.AF_UNIX) as stranger:
                stranger.settimeout(10)
                stranger.connect(announced["address"])
                stranger.sendall(greeting + b'\n{"number": 1, "operation": "has"}\n')
                assert stranger.recv(100) == b""
        with Window(kernel, "%squilla status"):
            assert "install-vscode" in status()
        assert "through the link" in status()
        window.process.kill()
    assert "install-vscode" in status()


def test_without_the_extension_proposed_cells_are_sent_last_first(kernel, server):
    server.script([("propose_cell", {"code": code}) for code in ("a = 1", "b = 2")], "There.")
    cell = kernel.run("%agent Propose.", stdin=True, cell_id="vscode-notebook-cell:/a.ipynb#W1")
    assert [payload["text"] for payload in cell.reply["payload"]] == ["b = 2", "a = 1"]


def test_the_editor_is_given_a_whole_extension(folder):
    (editor := folder / "editor").write_text('#!/bin/sh\n[ "$1" = --install-extension ] && cp "$2" got.vsix\n')
    editor.chmod(0o755)
    assert CliRunner().invoke(main, ["install-vscode", "--editor", str(editor)]).exit_code == 0
    zipfile.ZipFile("got.vsix").extractall()
    package = json.loads((folder / "extension" / "package.json").read_text())
    scripts = [folder / "extension" / package["main"], *folder.glob("extension/**/*.js")]
    imported = [path.parent / name for path in scripts for name in re.findall(IMPORT, path.read_text())]
    assert len(imported) > 10 and [path for path in imported if not path.is_file()] == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--editor", "no-such-editor"], "was not found"),
        (["--editor", "false"], "Install from VSIX"),
        (["-o", "no/such/folder.vsix"], "Name another file"),
        (["-o", "a.ipynb"], "ends in .vsix"),
    ],
)
def test_an_installation_that_fails_says_what_to_do(folder, arguments, advice):
    result = CliRunner().invoke(main, ["install-vscode", *arguments])
    assert (result.exit_code, advice in result.output) == (2, True)
