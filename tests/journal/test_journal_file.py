"""The journal's file is private, outlasts a full disk, and can be cleared for one notebook."""

import contextlib
import json
import signal

import pytest
from support.system import WINDOWS

from squilla_nb.journal.clearing import lines_of
from squilla_nb.journal.matching import RecordStore
from squilla_nb.journal.store import Entry, Journal

posix_only = pytest.mark.skipif(WINDOWS, reason="it needs file modes and limits")


@contextlib.contextmanager
def disk_full_at(size):
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def line(id, **fields):
    return {"squilla_record": 4, "id": id, **fields}


@pytest.fixture
def journal(folder):
    return Journal(folder / ".squilla" / "journal.jsonl", own_folder=True)


@posix_only
def test_a_new_journal_is_private_and_an_old_one_becomes_so(journal, folder):
    for item in (journal, Journal.named("named.jsonl")):
        item.append(line("a"))
        assert item.path.stat().st_mode & 0o777 == 0o600
    journal.path.chmod(0o644)
    journal.append(line("b"))
    assert journal.path.stat().st_mode & 0o777 == 0o600


@posix_only
@pytest.mark.parametrize("room", [0, 10, 50])
@pytest.mark.parametrize("later", [lambda store: store.keep(line("c")), RecordStore.entries], ids=["write", "read"])
def test_what_met_a_full_disk_is_written_in_order_once_there_is_room(journal, room, later):
    store = RecordStore([journal])
    with disk_full_at(room):
        kept = [store.keep(line("a")), store.keep(line("b")), store.write_unwritten()]
    assert kept[1:] == [False, False]
    later(store)
    assert [json.loads(text)["id"] for text in journal.path.read_text().splitlines()][:2] == ["a", "b"]
    assert [entry.id for entry in store.entries()] in (["a", "b"], ["a", "b", "c"])
    assert journal.path.with_name(".gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("fields", "is_ours"),
    [
        ({"home": {"name": "a.ipynb", "cells": []}}, True),
        ({"home": {"name": "old name.ipynb", "cells": ["c1"]}}, True),
        ({"home": {"name": "copy.ipynb", "cells": ["c1"]}, "cell": "c1"}, False),
        ({"home": {"name": "deleted.ipynb", "cells": ["z"]}}, False),
        ({"cell": "c1#2"}, True),
        ({"cell": "z"}, False),
        ({"mark": {"notebook": "a.ipynb", "turns": []}}, True),
        ({"mark": {"notebook": "copy.ipynb", "turns": []}}, False),
        ({"squilla_record": 99, "cell": "c1"}, False),
    ],
)
def test_which_lines_are_a_notebooks(folder, fields, is_ours):
    (folder / "copy.ipynb").touch()
    entry = Entry.of(b"", line("x", **fields))
    assert lines_of([entry], folder / "a.ipynb", {"c1"}, set()) == [entry] * is_ours


def test_clearing_in_one_notebook_leaves_anothers_unsaved_answers(page, server, journal):
    other = page("%agent One", "%agent --each [1,2] Say $`item`", name="b.ipynb")
    other.save(), other.run_all()
    own = page("%agent Two")
    own.save(), own.run(0)
    assert "1 turn and 1 map of other notebooks" in own.add("%squilla journal clear").printed
    other.restart(), other.run_all()
    assert len(server.requests) == 4 and b"Two" not in journal.path.read_bytes()
    other.add("%squilla journal clear all")
    assert not journal.read()
