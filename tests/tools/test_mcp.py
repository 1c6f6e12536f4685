"""Real MCP servers, over stdio and HTTP."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import sys

import PIL.Image
import pytest
from support import ROOT, is_running, until, wait_until
from support.server import Exchange, Loopback
from support.system import command_line, kill, on_windows
from support.turns import calls_of, scripted, served, statuses

from squilla_nb import errors, tools
from squilla_nb.testing import call

pytest.importorskip("mcp", reason="it needs the mcp extra")

COMMAND = [sys.executable, "-P", str(ROOT / "tests" / "support" / "mcp_server.py")]


@contextlib.contextmanager
def over_http(transport):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*COMMAND, str(port), transport], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            wait_until(listening, 60)
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def lab(request, folder):
    with contextlib.ExitStack() as stack:
        where = COMMAND if request.param == "stdio" else stack.enter_context(over_http("streamable-http"))
        yield stack.enter_context(tools.mcp("lab", where))


def test_tools_get_portable_names_their_class_and_the_right_calls(lab, folder):
    names = [item.name for item in lab][:3]
    assert names[1] == "lab__plate_read" and all(re.fullmatch(r"lab__[\w-]{1,59}", name) for name in names)
    assert [item.result for item in calls_of(map(call, names), lab, approve="none")] == [
        "plate.read",
        "plate_read",
        "x" * 70,
    ]
    assert {item.name: item.concurrency for item in lab}.items() >= {("lab__add", "mutex"), ("lab__about", "safe")}
    assert calls_of([call("lab__add", a=1, b=2)], lab, approve="none")[0].status == "denied"

    PIL.Image.new("RGB", (4, 4)).save(folder / "a.png")
    calls = [call("lab__add", a=1, b=2), call("lab__add", a=1), call("lab__add", a=1, b="x"), call("lab__picture")]
    good, missing, wrong, picture = calls_of(calls, lab)
    assert (good.result, wrong.status, len(picture.images)) == ("3", "error", 1) and "Missing: b" in missing.result


async def test_a_stop_cancels_the_call_on_the_server_and_the_connection_lasts(lab, folder):
    agent = scripted([[call("lab__about"), call("lab__wait")], [call("lab__about")], "."], lab)
    task = asyncio.create_task(agent.run("go"))
    await until((folder / "began").exists)
    await asyncio.sleep(0.2)
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as caught:
        await task
    await until((folder / "cancelled").exists)
    assert caught.value.turn.calls[1].status == "cancelled"
    assert (await agent.run("go")).calls[0].result == caught.value.turn.calls[0].result


def test_a_server_that_dies_gives_a_clear_error_and_is_started_again(folder):
    with tools.mcp("lab", COMMAND) as lab:
        before, died, after = calls_of([call("lab__about"), call("lab__die"), call("lab__about")], lab)
    assert "went away" in died.result and "out of memory" in died.result
    assert after.status == "ok" and after.result != before.result and not is_running(after.result)
    assert "was closed" in calls_of([call("lab__about")], lab)[0].result


@on_windows
def test_a_cmd_file_is_found_as_npx_is_and_its_arguments_stay_text(folder, monkeypatch):
    (scripts := folder / "Program Files (x86)" / "nœud").mkdir(parents=True)
    (scripts / "serve").write_text("#!/bin/sh")
    (scripts / "serve.cmd").write_text(f'@set "GIVEN=%~1"\n@{command_line(COMMAND)}\n')
    monkeypatch.setenv("PATH", f"{scripts};{os.environ['PATH']}")
    for command in (r'serve "D:\my data\a&b"', command_line([scripts / "serve.cmd", r"D:\my data\a&b"])):
        with tools.mcp("lab", command) as lab:
            pid, _, given = calls_of([call("lab__about", variable="GIVEN")], lab)[0].result.partition(" ")
        assert given == r"D:\my data\a&b" and not is_running(pid)
    with pytest.raises(errors.UsageError, match="can't be given a quote"):
        tools.mcp("lab", ["serve", 'a" & echo "b'])


def test_an_http_server_that_dies_gives_a_clear_error(folder):
    with over_http("streamable-http") as url, tools.mcp("lab", url) as lab:
        died, after = calls_of([call("lab__die"), call("lab__about")], lab)
    assert "went away" in died.result and "did not start" in after.result


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("no-such-program", "not found"),
        ([sys.executable, "-c", "import time; time.sleep(600)"], "did not answer within 1 s"),
        ([sys.executable, "-S", "-c", "raise SystemExit('Bad flag')"], "Bad flag"),
    ],
)
def test_a_server_that_never_starts_gives_one_line(folder, command, says):
    with pytest.raises(errors.UsageError, match=says) as caught:
        tools.mcp("lab", command, timeout=1 if "within" in says else 60)
    assert "\n" not in str(caught.value)


def test_the_usual_json_file_is_read_as_people_save_it(folder, monkeypatch):
    monkeypatch.setenv("PLACE", "Oslo")
    env = {"SITE": "${PLACE} // x", "LAB_TOKEN": "made-up-token-0123"}
    with over_http("sse") as url:
        servers = {"a": {"command": COMMAND[0], "args": COMMAND[1:], "env": env}, "b": {"type": "sse", "url": url}}
        text = json.dumps({"mcpServers": servers | {"off": {"command": "false", "disabled": True}}})
        (folder / "mcp.json").write_text(f"// mine\r\n{text[:-1]},}}", encoding="utf-8-sig")
        found = tools.mcp_servers("mcp.json")
        with found["a"] as a, found["b"] as b:
            made = calls_of([*(call("a__about", variable=name) for name in env), call("b__plate_read")], [*a, *b])
    assert list(found) == ["a", "b"]
    assert [item.result.partition(" ")[2] or item.result for item in made] == [
        "Oslo // x",
        "[masked:key]",
        "plate_read",
    ]


def test_vs_codes_file_works_with_its_variables_and_an_sse_address_needs_no_type(kernel, server, folder):
    (folder / ".vscode").mkdir()
    (folder / "lab.env").write_text("FROM_FILE=yes\n")
    env = {"ROOT": "${workspaceFolder}", "UNSET": None, "A": "${input:pass}", "B": "${input:site}"}
    stdio = {"command": COMMAND[0], "args": COMMAND[1:], "env": env, "envFile": "${workspaceFolder}/lab.env"}
    inputs = [{"id": "pass", "description": "Your password"}, {"id": "site", "default": "Oslo"}]
    kernel.answers.extend(["y", "made-up-password"])
    server.script([*(("a__about", {"variable": name}) for name in [*env, "FROM_FILE"]), ("b__plate_read", {})])
    with over_http("sse") as url:
        servers = {"a": stdio, "b": {"url": url}}
        (folder / ".vscode" / "mcp.json").write_text(json.dumps({"inputs": inputs, "servers": servers}))
        assert kernel.run("%squilla mcp add .vscode/mcp.json", stdin=True).prompts[1:] == ["Your password (hidden): "]
        kernel.run("%agent go\n%squilla mcp remove a\n%squilla mcp remove b")
    said = [text.partition(" ")[2] for text in server.said("tool")[:-1]]
    assert (said, server.said("tool")[-1]) == ([str(folder), "", "[masked:key]", "Oslo", "yes"], "plate_read")


def test_structured_content_is_added_where_the_text_lacks_it_and_new_tools_appear(lab):
    rows, _ = calls_of([call("lab__rows"), call("lab__grow")], lab)
    assert rows.result == 'Found 2 rows.\n{"wells": ["A1", "B7"]}'
    wait_until(lambda: "lab__grown" in [item.name for item in lab], 10)


class WithSessions(Exchange):
    """A server of the protocol before 2026, which has sessions and tells of changed tools unasked."""

    def do_GET(self):
        self.respond(405, {})

    do_DELETE = do_GET

    def do_POST(self):
        asked, state = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        answer, names = {"jsonrpc": "2.0", "id": asked.get("id")}, ["count", *["more"] * (state.calls > 0)]
        if asked["method"] == "initialize":
            about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
            return self.respond(200, answer | {"result": about}, {"Mcp-Session-Id": state.session})
        if self.headers["Mcp-Session-Id"] != state.session:
            return self.respond(404 if self.headers["Mcp-Session-Id"] else 400, b"")
        if asked["method"] == "tools/list":
            listed = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
            return self.respond(200, answer | {"result": {"tools": listed}})
        if asked["method"] != "tools/call":
            return self.respond(202, b"")
        state.calls += 1
        result = {"content": [{"type": "text", "text": f"{state.calls} in {state.session}"}]}
        return self.stream(
            [{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}, answer | {"result": result}]
        )


def test_an_expired_session_is_renewed_and_the_call_runs_once():
    with Loopback(WithSessions) as old:
        old.session, old.calls = "first", 0
        with tools.mcp("old", f"{old.address}/mcp") as lab:
            assert calls_of([call("old__count")], lab)[0].result == "1 in first"
            wait_until(lambda: len(list(lab)) == 2, 10)
            old.session = "second"
            assert calls_of([call("old__count")], lab)[0].result == "2 in second"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("{\n\noops", "line 3"),
        ("[]", "has no servers"),
        ('{"mcpServers": {"a": 1}}', 'needs a "url"'),
        ('{"servers": {"a": {"url": "${NOPE}"}}}', "not set"),
        ('{"servers": {"a": {"url": "${input:site}"}}}', "asks for .{input:site}, and got no value"),
        ('{"servers": {"a": {"command": "x", "envFile": "gone.env"}}}', "needs its envFile"),
    ],
)
def test_a_bad_file_says_what_to_mend(folder, text, says):
    (folder / "mcp.json").write_text(text)
    with pytest.raises(errors.UsageError, match=says):
        tools.mcp_servers("mcp.json")


def test_in_a_kernel_it_works_from_two_cells_survives_an_interrupt_and_exits_with_the_kernel(
    new_kernel, server, folder
):
    (folder / ".mcp.json").write_text('{"mcpServers": {"unasked": {"command": "touch", "args": ["unasked"]}}}')
    kernel = new_kernel()
    assert "lab__about" in kernel.run(f"%squilla mcp add lab {command_line(COMMAND)}").printed

    def pid():
        server.script([("lab__about", {})])
        kernel.run("%agent go")
        return server.said("tool")[-1]

    def begin(name):
        server.script([(name, {})])
        cell = kernel.start("%agent go")
        kernel.until_file("began")
        (folder / "began").unlink()
        return cell

    first, cell = pid(), begin("lab__wait")
    kernel.interrupt()
    kernel.finish(cell)
    assert pid() == first
    assert 'Did you mean "lab"' in kernel.attempt("%squilla mcp remove lap").error
    assert kernel.run("%squilla mcp remove lab").printed == "No MCP servers.\n" and not is_running(first)

    kernel.run(f"%squilla mcp add lab {command_line(COMMAND)}")
    second = pid()
    begin("lab__freeze")  # so that it would never notice its input closing
    kill(kernel.pid)
    wait_until(lambda: not is_running(second))
    assert not (folder / "unasked").exists()


@pytest.fixture
def old(folder):
    """A server that can be added only with the older handshake."""
    with tools.mcp("old", [sys.executable, "-P", str(ROOT / "tests" / "support" / "old_mcp_server.py")]) as server:
        yield server


def test_a_result_that_misses_its_schema_arrives_and_a_malformed_one_leaves_the_server_running(old):
    first, garbled, last = calls_of([call("old__count"), call("old__garble"), call("old__count")], old)
    assert (first.status, garbled.status) == ("ok", "error") and "went away" not in garbled.result
    assert last.result.startswith("call 3")


def test_a_servers_instructions_join_the_system_prompt_once(old, server):
    served(server, old).run_sync("go")
    assert server.said("system")[0].count("Count before you read.") == 1


def test_a_read_only_tool_asks_before_it_sends_made_up_text_outside(old):
    calls = [
        call("old__find", query="ice cores"),
        call("old__find", query="Ann Lee"),
        call("old__read", path="notes.txt"),
        call("old__read", what={"urls": ["https://a.test/?q=Ann"]}),
    ]
    turn = scripted([calls, "done"], old, approve="none").run_sync("Find ice cores.")
    assert statuses(turn) == ["ok", "denied", "ok", "denied"]
