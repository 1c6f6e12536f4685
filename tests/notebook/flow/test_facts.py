"""What code and commands seem to do, and the graph of steps. No kernel is needed."""

import ast

import pytest

from squilla_nb.notebook.flow.commands import facts_of_command
from squilla_nb.notebook.flow.facts import facts_of
from squilla_nb.notebook.flow.graph import Flow, Step


@pytest.mark.parametrize(
    ("code", "reads", "binds", "changes"),
    [
        ("y = x * 2", "x", "y", ""),
        ("x = 1; y = x", "", "x y", ""),
        ("x += 1", "x", "x", "x"),
        ("df['a'] = 1", "df", "", "df"),
        ("df.dropna(inplace=True)", "df", "", "df"),
        ("s.count('a')", "s", "", ""),
        ("[row for row in rows]", "rows", "", ""),
        ("def f(a): return a + b", "b", "f", ""),
        ("%time y = x * 2", "x", "y", ""),
        ("%%time\ny = x * 2", "x", "y", ""),
        ("df.query('a > @limit')", "df limit", "", ""),
        ("y = (", "", "", ""),
    ],
)
def test_the_names_that_code_uses(code, reads, binds, changes):
    facts = facts_of(code)
    assert [facts.reads, facts.binds, facts.changes] == [set(names.split()) for names in (reads, binds, changes)]


@pytest.mark.parametrize(
    ("code", "uses"),
    [
        ("pd.read_csv('a.csv').to_csv('b.csv')", {"a.csv": "reads", "b.csv": "overwrites"}),
        ("open('log', 'a')", {"log": "appends"}),
        ("name = 'old.txt'; os.remove(name)", {"old.txt": "deletes"}),
        ("!rm a.txt", {"a.txt": "deletes"}),
        ("d = 'd'; pd.read_csv(d + '/a.csv').to_csv(f'{d}/b.csv')", {"d/a.csv": "reads", "d/b.csv": "overwrites"}),
        ("out = Path('d') / 'p.png'; plt.savefig(out); print(out)", {"d/p.png": "overwrites"}),
        ("open('log', 'a').write(line); df.to_csv('t', mode='a')", {"log": "appends", "t": "appends"}),
    ],
)
def test_the_paths_that_code_names(code, uses):
    assert {(path.text.replace("\\", "/"), path.use) for path in facts_of(code).paths} >= set(uses.items())


@pytest.mark.parametrize(
    ("command", "uses", "unknown"),
    [
        ("wc -l d.csv", {"d.csv": "reads"}, ()),
        ("cat a > b 2>&1", {"a": "reads", "b": "overwrites"}, ()),
        ("sed -i s/a/b/ f.txt", {"f.txt": "appends"}, ()),
        ("mv a.csv b.csv", {"a.csv": "deletes", "b.csv": "overwrites"}, ()),
        ("pip list | grep x", {}, ()),
        ("git push && curl -X POST example.org", {}, ("git", "curl")),
    ],
)
def test_what_a_command_does(command, uses, unknown):
    facts = facts_of_command(command)
    assert {(path.text, path.use) for path in facts.paths} >= set(uses.items())
    assert facts.unknown_programs == unknown


def test_the_graph_follows_names_until_they_are_made_afresh():
    codes = ["a = 1", "b = a", "unused = 0", "a = 2", "c = a", "d = b"]
    flow = Flow(Step.of(str(number), facts_of(code)) for number, code in enumerate(codes))
    assert flow.downstream({"0"}) == {"0", "1", "5"}
    assert flow.needed({"0", "1", "2"}) == {"0", "1"}


def test_a_magic_is_read_without_copying_what_a_traceback_hung_on_shared_nodes(monkeypatch):
    shared = ast.parse("x").body[0].value.ctx
    monkeypatch.setattr(shared, "parent", (item for item in "cannot be copied"), raising=False)
    assert facts_of("%time timed_once = x + 1").binds == {"timed_once"}
