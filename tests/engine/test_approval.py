import asyncio

import pytest
from support import until
from support.turns import Gates, calls_of, scripted, statuses

from squilla_nb import Agent, errors, tool, tools
from squilla_nb.testing import ScriptedModel, call

risky = tool(lambda n=0: "ran", name="risky", concurrency="safe", approve=True)
plain = tool(lambda: "ran", name="plain")


def test_by_default_only_calls_that_need_approval_are_denied_and_told_how_to_be_allowed():
    turn = Agent(ScriptedModel([[call("risky"), call("plain")], "."]), tools=[risky, plain]).run_sync("?")
    assert statuses(turn) == ["denied", "ok"]
    assert 'approve="all"' in turn.calls[0].result


@pytest.mark.parametrize(("answer", "status"), [(True, "ok"), (False, "denied"), (None, "denied"), (1, "denied")])
@pytest.mark.parametrize("is_async", [False, True])
def test_only_true_allows(answer, status, is_async):
    async def later(call):
        return answer

    assert calls_of([call("risky")], [risky], approve=later if is_async else lambda call: answer)[0].status == status


def test_a_string_is_the_reason_and_an_error_denies():
    assert "too late" in calls_of([call("risky")], [risky], approve=lambda call: "too late")[0].result
    assert calls_of([call("risky")], [risky], approve=lambda call: 1 / 0)[0].status == "denied"


def test_an_invalid_call_is_never_asked_about():
    asked = []
    assert calls_of([call("risky", m=1)], [risky], approve=asked.append)[0].status == "error"
    assert not asked


async def test_questions_come_one_at_a_time_when_the_call_is_next_to_run():
    gates = Gates()

    async def approve(call):
        return bool(await gates.hold(f"ask {call.arguments['n']}"))

    calls = [call("hold", name="first"), call("risky", n=1), call("risky", n=2)]
    task = asyncio.create_task(scripted([calls, "."], [gates.hold, risky], approve=approve).run("?"))
    for name in ("first", "ask 1", "ask 2"):
        await gates.expect(name)
        gates.open(name)
    assert statuses(await task) == ["ok"] * 3


async def test_waiting_for_a_person_counts_towards_the_deadline_but_not_the_watchdog():
    async def never(call):
        await until(lambda: False)

    with pytest.raises(errors.DeadlineExceeded) as caught:
        await scripted([[call("risky")]], [risky], approve=never, inactivity_timeout=0.2).run("?", deadline=0.6)
    assert statuses(caught.value.turn) == ["skipped"]


def test_the_preview_is_the_whole_command_or_diff(folder):
    (folder / "a.txt").write_text("one\ntwo\n")
    command, asked = "echo " + "long " * 5000 + "end", []
    calls = [call("exec_command", command=command), call("edit_file", path="a.txt", old="two", new="2")]
    calls_of(calls, tools.builtin(), approve=lambda call: asked.append(call.preview))
    path = (folder / "a.txt").as_posix()
    assert asked == [command, f"--- {path}\n+++ {path}\n@@ -1,2 +1,2 @@\n one\n-two\n+2"]
    assert (folder / "a.txt").read_text() == "one\ntwo\n"
