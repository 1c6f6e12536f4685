"""Skills: finding them, what the model is told, and what a change makes stale."""

import json
import shutil

import IPython
import pytest
from support.system import needs_links

from squilla_nb.errors import ToolError
from squilla_nb.notebook.context.skill_files import find_skills
from squilla_nb.notebook.context.skills import MAX_LIST, TurnSkills


def skill(base, name, body="Use metres.", fields="description: For depths.", under=".agents", encoding="utf-8"):
    folder = base / under / "skills" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\n{fields}\n---\n{body}\n", encoding=encoding)
    return folder


def skills_in(folder, prompt="Go"):
    return TurnSkills(find_skills(folder, with_users=True), prompt, lists_them=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path / "home"


def test_the_nearest_skill_of_a_name_is_used(folder, home):
    (folder / ".git").mkdir()
    skill(folder / "nb", "a", "near")
    skill(folder, "a", "root")
    skill(folder, "b", "root", under=".claude")
    skill(home, "b", "mine")
    skill(home, "c", "mine", under=".claude")
    skill(folder.parent, "d", "outside the repository")
    found = find_skills(folder / "nb", with_users=True)
    assert {name: item.body for name, item in found.by_name.items()} == {"a": "near", "b": "root", "c": "mine"}
    assert len(found.shadowed) == 2 and list(find_skills(folder, with_users=False).by_name) == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "description"),
    [
        ("description: Use when: asked, or: told", "Use when: asked, or: told"),
        ("description: >\n  Two\n  lines: here", "Two lines: here"),
        ('description: "Quoted: é"\nmetadata:\n  a: b\nallowed-tools: Bash(git:*)', "Quoted: é"),
        ("description: 12", "12"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_front_matter_is_read_as_other_agents_read_it(folder, fields, description, encoding):
    skill(folder, "a", fields=fields, encoding=encoding)
    assert find_skills(folder, with_users=False).by_name["a"].description == description


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# Only Markdown", "does not start with"),
        (b"---\nname: a\n---\n", "no description"),
        (b"---\n- a list\n---\n", "no description"),
        (b"---\nname: a\ndescription: [open\n---\n", "YAML is not valid"),
        (b"---\ndescription: " + b"[" * 4_000 + b"\n---\n", "YAML is not valid"),
        (b"---\ndescription: a\n---\n" + b"long " * 30_000, "over the limit"),
        (b"%PDF-1.7\0\1", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_skill_is_passed_over_with_one_line(folder, content, cause):
    skill(folder, "good")
    path = skill(folder, "bad") / "SKILL.md"
    path.write_bytes(content)
    skills = skills_in(folder, "/bad Go")
    (line,) = "\n".join(skills.about_the_call()).splitlines()
    assert list(skills.found.by_name) == ["good"] and str(path) in line and cause in line


@pytest.mark.parametrize(
    ("prompt", "calls"),
    [("/a Go", True), ("/a", True), ("\n/a\nGo", True), ("/a: go", True), ("/a/b.csv", False), ("Use /a", False)],
)
def test_only_a_prompt_that_starts_with_the_name_calls_it(folder, prompt, calls):
    skill(folder, "a")
    assert ("Use metres." in skills_in(folder, prompt).for_model()) is calls


def test_the_list_is_bounded_and_is_no_part_of_a_light_request(folder):
    for number in range(300):
        skill(folder, f"s{number}", fields=f"description: {'word ' * 200}")
    skill(folder, "by-hand", fields="description: Deploy.\ndisable-model-invocation: true")
    skills = skills_in(folder)
    assert "- s299: word" in skills.for_model() and len(skills.for_model()) < MAX_LIST + 1_000
    assert "by-hand" not in skills.for_model() and skills.for_model(4_096) == ""
    assert "Use metres." in skills_in(folder, "/by-hand").for_model(4_096)
    with pytest.raises(ToolError):
        skills.tools[0]("by-hand")


@needs_links
def test_nothing_outside_a_skill_is_read_through_it(folder):
    own = skill(folder, "a")
    (own / ".env").write_text("KEY=1")
    (own / "terms.md").write_text("Terms.")
    (folder / "private.md").write_text("Private.")
    (own / "link.md").symlink_to(folder / "private.md")
    (folder / ".agents/skills/b").symlink_to(skill(folder.parent, "b"))
    (folder / ".claude").symlink_to(folder / ".agents")
    skills = skills_in(folder)
    assert list(skills.found.by_name) == ["a"] and not skills.found.shadowed and skills.found.warnings
    (read,) = skills.tools
    assert read("a", "terms.md").text == "Terms."
    for name in (".env", "link.md", "../../../private.md", str(folder / "private.md"), "gone.md", "a\0"):
        with pytest.raises(ToolError):
            read("a", name)


def test_a_skill_is_read_when_needed_grants_nothing_and_makes_its_answers_stale(lab, kernel, server, folder):
    own = skill(folder, "depths", fields="description: For depths.\nallowed-tools: run_python")
    (own / "terms.md").write_text("A fathom is 1.83 m.")
    skill(folder, "unused")
    reads = [("read_skill", {"name": "depths"}), ("read_skill", {"name": "depths", "file": "terms.md"})]
    server.script(reads, "Read.", [("run_python", {"code": "mark('ran')"})], "Called.", "Neither.")
    prompts = {"a": "%agent How deep?", "b": "%%agent\n/depths Convert", "c": "%agent /depth.csv is what?"}
    for id, prompt in prompts.items():
        kernel.run(prompt, cell_id=id)
    first, _, called, *_ = map(json.dumps, server.requests)
    assert "depths: For depths." in first and "Use metres." not in first and "has called this skill" in called
    assert "1.83" in str(server.said("tool")) and not (folder / "ran").exists()

    def stale():
        lab.restart()
        return [id for id, prompt in prompts.items() if "Stale" in kernel.run(prompt, cell_id=id).text]

    skill(folder, "unused", "Changed.")
    assert stale() == []
    (own / "terms.md").write_text("A fathom is 6 ft.")
    assert stale() == ["a"]
    skill(folder, "depths", "Use feet.")
    assert stale() == ["a", "b"] and len(server.requests) == 5

    kernel.run("%config Squilla.replay = 'refresh'")
    server.script("Renewed.")
    assert "Renewed." in kernel.run(prompts["a"], cell_id="a").text and "Use feet." in json.dumps(server.requests[-1])
    skill(folder, "depths", "Use yards.")
    assert "a" in stale()


def test_a_colleague_without_the_users_own_skill_replays(lab, kernel, server, folder, home):
    skill(home, "mine")
    was = kernel.value("os.environ.get('HOME', '')")
    kernel.run(f"os.environ['HOME'] = os.environ['USERPROFILE'] = {str(home)!r}\n%config Squilla.skills = 'all'")
    try:
        server.script([("read_skill", {"name": "mine"})], "Read.")
        lab("above", "x = 1"), kernel.run("%agent /mine Go", cell_id="a")
    finally:
        kernel.run(f"os.environ['HOME'] = os.environ['USERPROFILE'] = {was!r}")
    assert "Use metres." in server.said("tool")[0]
    shutil.rmtree(home)
    lab.restart()
    lab("above", "x = 1")
    assert "Stale" not in kernel.run("%agent /mine Go", cell_id="a").text and len(server.requests) == 2


def test_a_map_follows_a_skill_and_names_complete(kernel, server, folder):
    skill(folder, "codebook", "Say yes or no.")
    for body in ("Say yes or no.", "Say yes or no.", "Say true or false."):
        skill(folder, "codebook", body)
        kernel.run("%agent --each ['x'] /codebook Label $`item`", cell_id="a")
    systems = [request["messages"][0]["content"] for request in server.requests]
    assert systems == [
        "Say yes or no.",
        "Say true or false.",
    ]
    assert kernel.value("get_ipython().complete('/co', '%agent -y /co')[1]") == ["/codebook"]
    if IPython.version_info >= (8, 6):
        assert kernel.client.complete("%%agent -y\n/co", reply=True, timeout=60)["content"]["matches"] == ["/codebook"]
