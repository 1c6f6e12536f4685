"""AGENTS.md, from the user's config folder and from the repository's root down."""

import json
import re

import pytest

from squilla_nb.journal.record import digest
from squilla_nb.notebook.context.instructions import MAX_INSTRUCTIONS, Instructions
from squilla_nb.providers import keys


@pytest.fixture
def own():
    path = keys.saved_file().with_name("AGENTS.md")
    path.parent.mkdir(exist_ok=True)
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture
def root(folder):
    """The file at the root of a repository that holds the working directory."""
    (folder.parent / ".git").write_text("gitdir: elsewhere")  # as in a worktree
    return folder.parent / "AGENTS.md"


def is_stale(notebook):
    notebook.restart()
    return "AGENTS.md has changed" in notebook.run(0).text


def test_the_files_go_from_the_users_own_to_the_nearest_and_stop_at_the_root(tmp_path, own):
    for place in ("", "repo", "repo/a/b", "repo/a/b/below", "repo/other"):
        (tmp_path / place).mkdir(parents=True, exist_ok=True)
        (tmp_path / place / "AGENTS.md").write_text(f"<{place}>")
    own.write_text("<own>")
    assert re.findall("<(.*)>", Instructions(tmp_path / "repo/a/b").for_model()) == ["own", "repo/a/b"]
    (tmp_path / "repo/.git").mkdir()
    told = Instructions(tmp_path / "repo/a/b").for_model()
    assert re.findall("<(.*)>", told) == ["own", "repo", "repo/a/b"] and "from ../../AGENTS.md:\n<repo>" in told


def test_a_long_file_leaves_room_for_the_others(folder, root, own):
    own.write_text("o" * 50_000)
    root.write_text("r" * 50_000)
    (folder / "AGENTS.md").write_text("Use SI units.")
    told = Instructions(folder).for_model()
    assert told.endswith("Use SI units.") and "o" * 9_000 in told and "r" * 9_000 in told and str(own) in told
    assert len(told) < MAX_INSTRUCTIONS + 600 and len(Instructions(folder).for_model(4_096)) < 2_100


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_encoding_and_line_end_read_the_same(folder, root, encoding):
    root.write_bytes("Use °C.\nBe brief.".encode())
    clean = Instructions(folder)
    root.write_bytes("Use °C.\r\nBe brief.\r\n".encode(encoding))
    assert (Instructions(folder).for_model(), Instructions(folder).for_record(None)) == (
        clean.for_model(),
        clean.for_record(None),
    )


def test_status_names_the_files_and_what_is_cut_or_unreadable(kernel, folder, root, own):
    own.write_bytes(b"%PDF-1.4")
    root.write_text("r" * 50_000)
    (folder / "AGENTS.md").mkdir()
    line = f"» Instructions: {own} (left out: it can't be read as text), {root} (only its first 20,000 characters)\n"
    assert line in kernel.run("%squilla status").printed


def test_the_projects_files_make_an_answer_stale_and_the_users_own_never(page, server, root, own):
    own.write_text("Call me Ada.")
    notebook = page("%agent Hello")
    notebook.run(0)
    assert "Call me Ada." in server.said("system")[0]
    own.write_text("Call me Grace.")
    assert not is_stale(notebook)
    root.write_text("Use SI units.")
    assert is_stale(notebook)


@pytest.mark.parametrize("beside", ["", "Be brief."])
def test_an_earlier_releases_record_depends_only_on_the_file_beside_it(page, folder, root, beside):
    (folder / "AGENTS.md").write_text(beside)
    notebook = page("%agent Hello")
    notebook.run(0)
    journal = folder / ".squilla" / "journal.jsonl"
    record = json.loads(journal.read_text("utf-8"))
    del record["dependencies"]
    instructions = digest(beside and f"\n\nThe user's instructions, from AGENTS.md:\n{beside}")
    record |= {"squilla_record": 3, "rules": 3, "depends": {"instructions": instructions}}
    journal.write_text(json.dumps(record) + "\n")
    root.write_text("Use SI units.")
    assert not is_stale(notebook)
    (folder / "AGENTS.md").write_text("Be thorough.")
    assert is_stale(notebook)


def test_at_privacy_none_no_file_is_sent(kernel, server, root, own):
    own.write_text("Quimby")
    root.write_text("Quimby")
    kernel.run("%squilla privacy none\n%agent Hello")
    assert "Quimby" not in json.dumps(server.requests)
