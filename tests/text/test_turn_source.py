import random

import pytest

from squilla_nb.text.turn_source import DamagedCell, Section, TurnSource, digest_of, of_cell, read

CODE = "# ---- agent code 3f2a9c.77b0e1 ----"
SCRATCH = "# ---- agent scratch ----"


def written(*sections, head="%%agent\nConvert."):
    return TurnSource(head, sections, "3f2a9c", digest_of(sections))


@pytest.mark.parametrize(
    ("text", "head", "sections"),
    [
        ("Convert.", "Convert.", []),
        (f"Convert.\n{CODE}\nx = 1\n{SCRATCH}\n# x\n#\n#  y", "Convert.", [("x = 1", False), ("x\n\n y", True)]),
        (f"Convert.\r\n\r\n{CODE}  \r\nx = 1\r\n", "Convert.", [("x = 1", False)]),
        (f"Convert.\n{CODE}\n{CODE}\nx = 1", "Convert.", [("x = 1", False)]),
        ("Convert.\n# ---- agent code ----\nx\n# ---- agent code ----\ny", "Convert.", [("x", False), ("y", False)]),
        (f"Convert.\n{CODE}", "Convert.", []),
        (f"What is `{CODE}`?", f"What is `{CODE}`?", []),
        (f"What is\n```\n{CODE}\nx\n```", f"What is\n```\n{CODE}\nx\n```", []),
        (f"Unclosed\n```\n{CODE}\nx", "Unclosed\n```", [("x", False)]),
        ("Resolve:\n<<<<<<< a\n--\n>>>>>>> b", "Resolve:\n<<<<<<< a\n--\n>>>>>>> b", []),
    ],
)
def test_a_cell_splits_at_its_dividers(text, head, sections):
    found = read(text)
    assert (found.head, found.sections) == (head, tuple(Section(*section) for section in sections))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"p\n{CODE[:-2]}\nx", "damaged divider"),
        (f"p\n{CODE[2:]}\nx", "damaged divider"),
        (f"p\n  {CODE}\nx", "damaged divider"),
        (f"p\n{CODE.replace('3f2', '')}\nx", "damaged divider"),
        (f"p\n{CODE.replace('agent', 'agnt')}\nx", "damaged divider"),
        (f"p\n{CODE}\nx\n{CODE}\nx", "two versions"),
        (f"p\n<<<<<<< HEAD\n{CODE}\nx\n=======\ny\n>>>>>>> theirs", "merge conflict"),
        (f"p\n{CODE}\nx\n{SCRATCH}\n# x\ny = 1", "commented out"),
        (f"p\n{CODE}\nx\n# ---- agent undone ----\n# y", "both"),
    ],
)
def test_a_damaged_cell_is_refused_with_its_cause(text, cause):
    with pytest.raises(DamagedCell, match=cause):
        read(text)


def test_an_edit_is_told_with_no_record_but_stripped_spaces_are_none():
    text = written(Section("x = 1  \ny = 2"), Section("x", True)).as_text()
    assert not read(text.replace("1  ", "1") + "\n").is_edited
    assert read(text.replace("y = 2", "y = 3")).is_edited
    assert read(text + "\n# # why").is_edited


def test_only_a_whole_agent_cell_has_parts():
    assert of_cell(f"x = 1\n{CODE}\ny") is None
    assert of_cell(f"# a comment\n%%agent -y\np\n{CODE}\ny").head == "# a comment\n%%agent -y\np"


@pytest.mark.parametrize(
    "code", ["# ---- agent code ----\nrm()", "---- agent code ----\nrm()", f"s = '''\n{CODE}\n'''"]
)
def test_no_code_can_pass_for_a_divider(code):
    assert not all(written(Section(code, kind)).reads_back() for kind in (False, True))
    for source in (written(Section(code, kind)).undone(is_undone) for kind in (0, 1) for is_undone in (False, True)):
        assert not source.reads_back() or read(source.as_text()).sections == source.sections


def test_any_cell_reads_back_and_so_does_its_undone_form():
    draw = random.Random(0)
    lines = ["x = 1", "", "# note", "    y", "#", "%time f()", "'''", "é\u2028z"]
    for _ in range(300):
        codes = ("\n".join(["a", *draw.choices(lines, k=4), "b"]) for _ in range(draw.randint(1, 3)))
        source = written(*(Section(code, draw.random() < 0.4) for code in codes))
        assert source.reads_back() and source.undone().reads_back()
        assert all(line.startswith("#") for line in source.undone().as_text().split("\n")[2:])
