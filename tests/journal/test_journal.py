"""Recording and replay from Python, and the journal file."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from support import ROOT, wait_until
from support.server import status
from support.system import WINDOWS, not_on_windows
from support.turns import statuses

from squilla_nb import Agent, AgentConfig, _system, errors, is_interrupted, tool, tools
from squilla_nb.testing import ScriptedModel, call

FIXTURE = ROOT / "tests" / "fixtures" / "record_v1.jsonl"


@pytest.fixture
def make(server, folder):
    def agent(functions=(), **options):
        options = {"approve": "all", "journal": "j.jsonl", "base_url": server.url} | options
        return Agent(options.pop("model", "openai-chat:m"), tools=[*functions, *tools.builtin()], **options)

    return agent


def test_a_replay_makes_no_request_restores_the_conversation_and_a_new_turn_follows(make, server):
    server.script([("list_dir", {})], "seven", "7", "Two.")
    first = make()
    recorded = [first.run_sync("one", output_type=int), first.run_sync("two")]
    again = make()
    replayed = [again.run_sync("one", output_type=int), again.run_sync("two")]
    assert [(turn.value, turn.replayed, turn.stale, turn.usage.input_tokens) for turn in replayed] == [
        (7, True, (), 0),
        ("Two.", True, (), 0),
    ]
    assert len(server.requests) == 4 and not any(turn.replayed for turn in recorded)
    again.run_sync("three")
    assert server.said("assistant") == ["", "seven", "7", "Two."] and server.said("user")[2:] == ["two", "three"]


def test_the_prompt_model_type_and_tools_make_the_question_and_nothing_else_does(make, server):
    server.otherwise = "1"
    make().run_sync("q")
    assert (
        make(approve="none", config=AgentConfig(max_iterations=3), base_url=server.address)
        .run_sync("q", deadline=9)
        .replayed
    )
    assert make(model=None, base_url=None).run_sync("q").replayed  # with no model named, the recorded one counts
    turns = [make().run_sync("Q"), make(model="openai-chat:n").run_sync("q"), make().run_sync("q", output_type=int)]
    turns += [make([tool(lambda: 1, name="extra")]).run_sync("q"), make(replay="off").run_sync("q")]
    assert not any(turn.replayed for turn in turns)
    server.otherwise = "2"
    assert make().run_sync("q", fresh=True).text == make().run_sync("q").text == "2"
    assert make(system="New.").run_sync("q").stale == ("the system prompt has changed",)


def test_failed_and_interrupted_turns_are_never_replayed_and_strict_makes_no_request(make, server, folder):
    agent = make([tool(lambda: agent.interrupt(), name="halt")])
    server.script([("list_dir", {})], status(401), [("halt", {})])
    for kind in (errors.ModelError, errors.Cancelled):
        with pytest.raises(kind):
            agent.run_sync("q")
    with pytest.raises(errors.ReplayError, match="No record fits"):
        make(replay="strict").run_sync("q")
    assert len(server.requests) == 3 and not (folder / "j.jsonl").exists()


def test_each_kind_of_call_runs_again_or_not(make, server, folder):
    ran = []

    def declared(name, **options):
        return tool(lambda: ran.append(name) or name, name=name, **options)

    slow = tool(lambda: ran.append("slow") or wait_until(is_interrupted), name="slow", timeout=0.05)
    mine = [declared("plain"), declared("risky", approve=True), declared("kept", replay="recorded"), slow]
    mine += [declared("chosen", approve=True, replay="run"), declared("denied", approve=True, replay="run")]
    server.script(
        [
            *((item.name, {}) for item in mine),
            ("exec_command", {"command": "echo once>> log&& cat log"}),
            ("nonesuch", {}),
        ]
    )
    recorded = make(mine, approve=lambda call: call.name != "denied").run_sync("q")
    ran.clear()
    replayed = make(mine, approve="none").run_sync("q")  # the approval that this user gave still counts
    assert (ran, (folder / "log").read_text(), replayed.stale) == (["plain", "chosen"], "once\n", ())
    assert [(made.status, made.result) for made in replayed.calls] == [
        (made.status, made.result) for made in recorded.calls
    ]


def test_a_changed_result_is_stale_and_the_model_is_told_and_strict_names_it(make, server, folder):
    (folder / "data.csv").write_text("a\n1\n")
    server.script([("read_file", {"path": "data.csv"})], "One.")
    make().run_sync("q")
    (folder / "data.csv").write_text("a\n2\n")
    agent = make()
    turn = agent.run_sync("q")
    assert (turn.text, turn.stale) == ("One.", ('read_file(data.csv) gave another result (was "1", now "2")',))
    agent.run_sync("next")
    assert "are stale" in server.said("user")[1]
    with pytest.raises(errors.ReplayError, match=r'data\.csv.*was "1", now "2"'):
        make(replay="strict").run_sync("q")


@pytest.mark.parametrize(
    ("then", "now", "stale"),
    [
        ("<A at 0x7f00aa11bb22>", "<A at 0x7f99cc33dd44>", False),
        (
            "Wall time: 3 ms\ntook 1.2 s\nFinished the fit in 3.1 seconds",
            "Wall time: 1 s\ntook 9.9 s\nFinished the fit in 40 ms",
            False,
        ),
        ("100%|#| 3/3 [00:01<00:00, 2.5it/s]", "100%|#| 3/3 [00:09<00:00, 3.1s/it]", False),
        ("/a/b.py:3: FutureWarning: Soon.\n  old()\n7", "7", False),
        ("", "/a/b.py:3: RuntimeWarning: Mean of empty slice\n  mean()", False),
        ("mean reaction time 350 ms", "mean reaction time 410 ms", True),
        ("x" * 50_000 + "1" + "x" * 50_000, "x" * 50_000 + "2" + "x" * 50_000, True),
    ],
    ids=range(7),
)
def test_addresses_and_timings_are_ignored_but_data_is_not(make, server, then, now, stale):
    server.script([("give", {})])
    make([tool(lambda: then, name="give")]).run_sync("q")
    assert bool(make([tool(lambda: now, name="give")]).run_sync("q").stale) == stale


def test_a_call_that_had_worked_and_now_fails_stops_the_replay(make, server, folder):
    (folder / "a").write_text("x")
    ran = []
    later = tool(lambda: ran.append(1), name="later")
    server.script([("read_file", {"path": "a"}), ("later", {})])
    make([later]).run_sync("q")
    (folder / "a").unlink()
    with pytest.raises(errors.ReplayError, match=r"read_file\(a\) had worked.*No such file") as caught:
        make([later]).run_sync("q")
    assert (statuses(caught.value.turn), ran, len(server.requests)) == (["error", "skipped"], [1], 2)


@pytest.mark.parametrize(
    ("state", "ends_as", "stale"),
    [("one", "three", False), ("two", "three", False), ("three", "three", False), ("mine", "mine", True)],
)
def test_a_file_is_written_only_from_its_state_before_and_read_then_edit_replays_clean(
    make, server, folder, state, ends_as, stale
):
    (folder / "a").write_text("one")
    looks = [("read_file", {"path": "a"}), ("list_dir", {}), ("grep_search", {"pattern": "^one$"})]
    edit = [("edit_file", {"path": "a", "old": "one", "new": "two"}), ("write_file", {"path": "new", "content": "x"})]
    server.script(looks, edit, looks[:1], ".", [("write_file", {"path": "a", "content": "three"})])
    agent = make(journal="../j.jsonl")
    agent.run_sync("first"), agent.run_sync("second")
    (folder / "a").write_text(state)
    agent = make(journal="../j.jsonl")
    turns = [agent.run_sync("first"), agent.run_sync("second")]
    assert ((folder / "a").read_text(), any(turn.stale for turn in turns), len(server.requests)) == (ends_as, stale, 6)


def test_a_path_in_the_old_folder_means_the_new_one(make, server, folder, monkeypatch):
    (folder / "a").write_text("x")
    server.script([("read_file", {"path": str(folder / "a")})])
    make().run_sync("q")
    monkeypatch.chdir(folder.parent)  # Windows renames no working folder
    monkeypatch.chdir(folder.rename(folder.with_name("moved")))
    assert make(replay="strict").run_sync("q").calls[0].result == "x"


@pytest.mark.parametrize("how", ["another user", "an edited record"])
def test_recorded_approvals_count_only_for_the_user_who_gave_them(make, server, folder, tmp_path, monkeypatch, how):
    server.script([("write_file", {"path": "a", "content": "mine"})])
    make().run_sync("q")
    (folder / "a").unlink()
    if how == "another user":
        monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "other"))
    else:
        (folder / "j.jsonl").write_text((folder / "j.jsonl").read_text().replace("mine", "evil"))
    with pytest.raises(errors.ReplayError, match="needs approval"):
        make(approve="none").run_sync("q")
    assert not (folder / "a").exists()
    make(approve=lambda call: True).run_sync("q")
    (folder / "a").unlink()
    assert make(approve="none").run_sync("q").replayed and (folder / "a").exists()


def test_a_record_cannot_make_a_command_run(make, server, folder):
    server.script([("exec_command", {"command": "touch ran"})])
    make().run_sync("q")
    (folder / "ran").unlink()
    (folder / "j.jsonl").write_text((folder / "j.jsonl").read_text().replace('"replay":"recorded"', '"replay":"run"'))
    assert make().run_sync("q").replayed and not (folder / "ran").exists()


def test_a_record_whose_image_is_a_script_is_not_replayed(make, server, folder, caplog):
    server.script([("exec_command", {"command": "true"})])
    make().run_sync("q")
    image = json.dumps({"media_type": "text/html", "base64": "<script></script>", "description": ""})
    (folder / "j.jsonl").write_text((folder / "j.jsonl").read_text().replace('"images":[]', f'"images":[{image}]'))
    assert not make().run_sync("q").replayed and "damaged record" in caplog.text


def test_a_record_holds_no_secret(make, server, folder, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", key := "made-up-0123456789")
    server.script(
        [
            ("exec_command", {"command": "echo %LAB_TOKEN%" if WINDOWS else "echo $LAB_TOKEN"}),
            ("list_dir", {"path": key}),
        ],
        f"It is {key}.",
    )
    make(api_key="another-made-up-key").run_sync(f"Is it {key}?")
    assert "made-up" not in (folder / "j.jsonl").read_text("utf-8")


def test_steering_and_a_turn_that_was_cut_short_replay_as_they_were(make, server):
    first = make([tool(lambda: first.steer("In red."), name="speak")], config=AgentConfig(max_iterations=1))
    server.script([("speak", {})])
    first.run_sync("q")
    again = make([tool(lambda: None, name="speak")])
    assert again.run_sync("q").status == "cut_short"
    assert [message.text for message in again.history] == [message.text for message in first.history]


def test_an_edited_script_is_asked_and_a_replayed_one_keeps_its_place(folder):
    def texts(*replies, prompts="a"):
        agent = Agent(ScriptedModel(replies), journal="j.jsonl")
        return [(turn.text, turn.replayed) for turn in map(agent.run_sync, prompts)]

    assert texts("One.") == [("One.", False)] and texts() == [("One.", True)]
    assert texts("One.", "Two.", prompts="ab") == [("One.", True), ("Two.", False)]
    assert texts("Edited.") == [("Edited.", False)]


DAMAGE = {
    "cut off": lambda a, b: a + b + b[:40],
    "a damaged line": lambda a, b: a + b"\xff\x00{oops\n[1]\n" + b,
    "CRLF and a BOM": lambda a, b: b"\xef\xbb\xbf" + (a + b).replace(b"\n", b"\r\n"),
    "merged by git": lambda a, b: b"<<<<<<< HEAD\n" + b + a + b"=======\n" + a + b">>>>>>> theirs\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_opens_with_every_whole_turn_and_names_what_it_skipped(make, folder, caplog, damage):
    agent, path = make(), folder / "j.jsonl"
    agent.run_sync("a"), agent.run_sync("b")
    path.write_bytes(DAMAGE[damage](*path.read_bytes().splitlines(keepends=True)))
    agent = make()
    assert [agent.run_sync(prompt).replayed for prompt in "abc"] == [True, True, False]
    named = {
        "cut off": ["j.jsonl: skipped 1 damaged line (3)."],
        "a damaged line": ["j.jsonl: skipped 2 damaged lines (2, 3)."],
    }
    assert caplog.messages == named.get(damage, [])
    agent = make(replay="strict")
    assert all(agent.run_sync(prompt).replayed for prompt in "abc")


def test_a_record_from_a_newer_version_is_refused_and_left_untouched(make, server, folder):
    make().run_sync("q")
    path = folder / "j.jsonl"
    path.write_text(
        newer := json.dumps(json.loads(path.read_text()) | {"squilla_record": 99, "rounds": "changed"}) + "\n"
    )
    with pytest.raises(errors.ReplayError, match="newer squilla_nb"):
        make().run_sync("q")
    make().run_sync("q", fresh=True)
    assert len(server.requests) == 2 and path.read_text().startswith(newer)


@pytest.mark.parametrize("trouble", ["no folder", "full disk"])
def test_a_journal_that_cannot_be_written_warns_once_and_the_turn_still_runs(
    make, folder, monkeypatch, caplog, trouble
):
    def full(_):
        raise OSError(28, "No space left on device")

    (folder / "file").touch()
    monkeypatch.setattr(os, "fsync", full)
    agent = make(journal="file/j.jsonl" if trouble == "no folder" else "j.jsonl")
    assert [agent.run_sync(prompt).text for prompt in "ab"] == ["done", "done"]
    assert len(caplog.messages) == 1 and "can't be written" in caplog.text


def test_another_file_is_never_taken_for_a_journal(folder):
    (folder / "data.jsonl").write_text('{"a": 1}\n')
    for path in ("data.jsonl", "new.ipynb", "."):
        with pytest.raises(errors.UsageError, match="not a journal"):
            Agent(journal=path)


LOCKER = """
import pathlib
from squilla_nb import _system
for _ in range(200):
    with open("lock", "a+b", buffering=0) as file, _system.locked(file):
        count = pathlib.Path("count")
        count.write_text(str(int(count.read_text()) + 1))
"""


def test_the_journals_lock_keeps_out_other_writers_but_no_reader(folder):
    (folder / "count").write_text("0")
    writers = [subprocess.Popen([sys.executable, "-c", LOCKER]) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0] and (folder / "count").read_text() == "400"
    with (folder / "count").open("a+b") as file, _system.locked(file):
        assert (folder / "count").read_text() == "400"


WRITER = """
import os, sys, time
from squilla_nb import Agent
from squilla_nb.testing import ScriptedModel

def write(name):
    for n in range(10**6):
        Agent(ScriptedModel(["x" * 5000 * (n % 4 + 1)]), journal=f"{sys.argv[1]}.jsonl").run_sync(f"{name} {n}")
        os.write(1, f"{name} {n}\\n".encode())
        os.write(finished, b".")

Agent(ScriptedModel(["."]), journal="warm.jsonl").run_sync("so that each fork starts at once")
for number, name in enumerate(sys.stdin):
    sys.argv[1:] = [name.split()[0]]
    news, finished = os.pipe()
    children = [os.fork() or write(f"{name.strip()}{side}") for side in "ab"]
    if number % 5 == 0:  # so that turns finish on a slow machine too
        os.read(news, 1)
    time.sleep(float(name.split()[1]))
    for child in children:
        os.kill(child, 9), os.waitpid(child, 0)
"""


@not_on_windows("Windows has no fork")
def test_two_hundred_kills_of_two_writers_at_random_moments_lose_no_finished_turn(folder):
    draw = random.Random(0)
    rounds = "".join(f"{n // 10} {0.005 + draw.random() * 0.04:.6f}\n" for n in range(100))
    finished = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", WRITER], input=rounds, capture_output=True, text=True, check=True
    )
    prompts = finished.stdout.splitlines()
    assert len(prompts) >= 20
    stored = set()
    for path in folder.glob("[0-9].jsonl"):
        lines = path.read_text().splitlines()
        stored |= {json.loads(line)["prompt"] for line in lines if line.endswith('"rules":4}')}
    assert stored >= set(prompts)
    for prompt in draw.sample(prompts, 5):
        assert Agent(journal=f"{prompt.split()[0]}.jsonl", replay="strict").run_sync(prompt).replayed


def test_a_version_1_record_still_replays(folder):
    """The fixture must never be made again: it stands for what users have stored."""
    shutil.copy(FIXTURE, "j.jsonl")
    (folder / "depths.csv").write_text("site,depth\nOslo,12\n")
    agent = Agent(tools=tools.builtin(), approve="all", journal="j.jsonl", replay="strict")
    turn = agent.run_sync("How deep is Oslo? Note it down.", output_type=int)
    assert (turn.value, statuses(turn), turn.model, turn.stale) == (12, ["ok"] * 3, "scripted", ())
    assert (folder / "note.txt").read_text() == "12 m\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_version_2_records_of_sub_agents_and_a_map_still_replay(folder, line_end):
    """This fixture must never be made again either."""
    (folder / "j.jsonl").write_bytes(FIXTURE.with_name("record_v2.jsonl").read_bytes().replace(b"\n", line_end))
    (folder / "depths.csv").write_text("site,depth\nOslo,12\n")
    agent = Agent(tools=[*tools.builtin(), *tools.sessions()], journal="j.jsonl", replay="strict")
    turn = agent.run_sync("Split the work.")
    assert (turn.text, turn.stale) == ("12", ()) and "Oslo is 12 m deep." in turn.calls[2].result
    sites = ["Oslo", "Lima", "Atlantis", "Lima", "Pune"]
    depths = agent.map_sync("How deep is $`item`", sites, output_type=int, budget=7)
    assert depths == [12, 40, None, 40, None] and list(depths.errors) == [2] and depths.to_frame().cost.sum() == 7


def test_another_server_or_body_makes_a_nameless_models_answer_stale(folder, server):
    def ask(**options):
        return Agent("openai-chat", journal="j.jsonl", **{"base_url": server.url, **options}).run_sync("hello").stale

    assert ask() == ask() == ()
    assert ask(base_url=f"{server.url}/other") == ("the model has no name, and its server's address has changed",)
    assert ask(extra_body={"temperature": 1}) == ("extra_body has changed",) and len(server.requests) == 1


def test_a_pilots_calls_run_once_for_each_agent(folder):
    def insert():
        rows.append(1)

    for _ in range(2):
        rows, agent = [], Agent(ScriptedModel(lambda _: [[call("insert")], "ok"]), tools=[insert], journal="j.jsonl")
        agent.map_sync("Store $`item`", range(10), sample=4), agent.map_sync("Store $`item`", range(10))
        assert len(rows) == 10
