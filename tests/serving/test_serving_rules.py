"""Which notebook an agent gets, which code becomes a cell, who may connect, and what a bad request is told."""

import io
import json
import os
import socket
import sys
from pathlib import Path

import pytest

from squilla_nb.journal.effect import Effect
from squilla_nb.notebook.serving.cells import lasting_part
from squilla_nb.runtime import announcements
from squilla_nb.runtime.private_socket import Peer, PrivateListener
from squilla_nb.serving.finding import ServingNotebook, Unreachable, chosen
from squilla_nb.serving.forwarding import Forwarder
from squilla_nb.serving.stdio import StdioServer
from squilla_nb.types.messages import Result

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither modes nor Unix sockets")


@pytest.mark.parametrize(
    ("serving", "named", "expected"),
    [
        (["/p/study/a.ipynb", "/q/b.ipynb"], None, "/p/study/a.ipynb"),
        (["/p/study/deep/a.ipynb", "/p/b.ipynb"], None, "/p/study/deep/a.ipynb"),
        (["/p/a.ipynb", "/b.ipynb"], None, "/p/a.ipynb"),
        (["/p/study/a.ipynb", "/q/b.ipynb"], "/q/b.ipynb", "/q/b.ipynb"),
        ([], None, ["No notebook", "%squilla serve"]),
        (["/p/studyshop/a.ipynb"], None, ["No notebook", "others", "a.ipynb"]),
        (["/p/study/a.ipynb", "/p/study/b.ipynb"], None, ["use_notebook", "a.ipynb", "b.ipynb"]),
        (["/p/study/a.ipynb"], "/p/study/b.ipynb", ["b.ipynb is not serving", "a.ipynb"]),
        (["/p/a.ipynb", "/p/a.ipynb"], "/p/a.ipynb", ["serve off"]),
    ],
)
def test_the_notebook_that_an_agent_gets(serving, named, expected):
    given = [ServingNotebook(Path(path)) for path in serving], Path("/p/study"), named and Path(named)
    if isinstance(expected, str):
        assert chosen(*given).path == Path(expected)
    else:
        with pytest.raises(Unreachable) as raised:
            chosen(*given)
        assert [part for part in expected if part not in str(raised.value)] == []


def failed_at(line):
    return Result(f"NameError\n  <cell>, line {line}, in <module>", "error")


@pytest.mark.parametrize(
    ("code", "result", "effect", "kept"),
    [
        ("x = 1\n", Result(""), Effect(made=("x",)), "x = 1"),
        ("import json", Result(""), Effect(), "import json"),
        ("print(x)", Result("1"), Effect(read=("x",)), ""),
        ("tidy()", Result(""), Effect(changed=("x",)), "tidy()"),
        ("x = 1\ny = (\n  nope\n)\nz = 2", failed_at(3), Effect(made=("x",)), "x = 1"),
        ("x = 1\ny = 2; z = (\n  nope)", failed_at(3), Effect(made=("x", "y")), "x = 1"),
        ("print(1)\nnope", failed_at(2), Effect(), ""),
        ("x = 1\nwait()", Result("Interrupted.", "cancelled"), Effect(made=("x",)), ""),
        ("x = (", Result("SyntaxError", "error"), Effect(), ""),
    ],
)
def test_the_code_that_becomes_a_cell(code, result, effect, kept):
    assert lasting_part(code, result, effect) == kept


@posix_only
def test_only_a_peer_with_the_token_is_admitted():
    admitted = []
    listener = PrivateListener(lambda peer: (admitted.append(peer), peer.close(), list(peer.messages())))
    listener.start()
    assert Path(listener.address).parent.stat().st_mode & 0o077 == 0
    with pytest.raises(ConnectionError):
        Peer.at(listener.address, "another token")
    with socket.socket(socket.AF_UNIX) as browser:
        browser.connect(listener.address)
        browser.sendall(b"POST /mcp HTTP/1.1\r\nOrigin: http://localhost\r\n\r\n")
    assert list(Peer.at(listener.address, listener.token).messages()) == []
    assert len(admitted) == 1
    listener.close()


@posix_only
def test_an_announcement_counts_only_while_it_is_private_and_its_process_runs(tmp_path, monkeypatch):
    monkeypatch.setenv(announcements.VARIABLE, str(tmp_path / "run"))
    good, shared, ended, elsewhere, damaged = (announcements.announce("serve", {"n": n}) for n in range(5))
    assert (good.stat().st_mode & 0o777, good.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    shared.chmod(0o644)
    ended.write_text(ended.read_text().replace(f'"pid": {os.getpid()}', '"pid": 2147483000'))
    elsewhere.write_text(json.dumps({"host": "another machine", "pid": 2147483000, "n": 3}))
    damaged.write_text("[")
    assert sorted(fields["n"] for fields in announcements.announced("serve")) == [0, 3]
    assert (ended.exists(), elsewhere.exists()) == (False, True)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"\xff{", -32700),
        (b"[1]", -32600),
        (b'{"id": 1, "method": "resources/list"}', -32601),
        (b'{"id": 1, "method": "tools/call", "params": {"name": "run_python", "arguments": "x"}}', -32602),
    ],
)
def test_a_bad_request_gets_an_error_and_the_next_an_answer(line, code):
    output = io.BytesIO()
    StdioServer(Forwarder(None, 1), output).serve(io.BytesIO(line + b'\n\n{"id": 2, "method": "ping"}\n'))
    refusal, answer = map(json.loads, output.getvalue().splitlines())
    assert (refusal["error"]["code"], answer["result"]) == (code, {})
