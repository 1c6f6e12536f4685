"""What a turn changed, and the way back, in a real kernel."""

import pytest
from support.system import not_on_windows


def turn(kernel, server, *steps, flags=""):
    server.script([("run_python", {"code": step}) if isinstance(step, str) else step for step in steps])
    lines = kernel.run(f"%agent -y {flags} go").text.split("\n")
    return next(
        (line.removeprefix("  » ").removesuffix(" · undo with %squilla undo") for line in lines if "undo with" in line),
        None,
    )


def undo(kernel):
    return kernel.run("%squilla undo").printed


def test_each_kind_of_change_is_listed_undone_and_told(kernel, server, folder):
    (folder / "old.txt").write_bytes(b"one\r\n")
    kernel.run("rows, n, doomed, read = [1], 1, 'x', [5]; alias = rows")
    files = [
        ("write_file", {"path": "new.txt", "content": "a"}),
        ("edit_file", {"path": "old.txt", "old": "one", "new": "two"}),
    ]
    files += [("write_file", {"path": "old.txt", "content": "three"})]
    listed = turn(kernel, server, "import json; rows.append(2); n = 2; made = sum(read)", "del doomed; n = 3", *files)
    assert listed == "Changed rows · created made · rebound n · deleted doomed · wrote new.txt, old.txt"
    undo(kernel)
    assert kernel.value("rows, alias is rows, n, doomed, 'made' in globals()") == ([1], True, 1, "x", False)
    assert {path.name: path.read_bytes() for path in folder.glob("*.txt")} == {"old.txt": b"one\r\n"}
    assert undo(kernel).startswith("Nothing to undo")
    kernel.run("%agent next")
    assert "The user undid" in server.said("user")[-1]


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("{'a': [1, {'b': {2}}]}", "x['a'][1]['b'].add(3)"),
        ("collections.Counter('aab')", "x['a'] += 5"),
        ("np.arange(6.).reshape(2, 3)", "x *= np.nan"),
        ("np.arange(12).reshape(3, 4)[:, ::2]", "x[0, 0] = 99"),
        ("np.array([['a', None]], dtype=object)", "x[0, 0] = 'b'"),
        ("[np.zeros(2), frame()]", "x[0][0] = 1; x[1]['c'] = 1"),
        ("frame()", "x.loc[0, 'a'] = 9"),
        ("frame()", "x.loc[0, 's'] = 'other'"),
        ("frame()", "x.dropna(inplace=True); x.set_index('s', inplace=True)"),
        ("frame()", "x.columns = ['p', 'q', 'r']"),
        ("frame().set_index(['s', 'k'])['a']", "x.iloc[0] = 5"),
        ("pl.DataFrame({'a': [1, 2]})", "x[0, 'a'] = 7"),
        ("[1]", "helper()"),
    ],
)
def test_a_change_in_place_is_restored_in_place(kernel, server, value, change):
    kernel.run(
        "import collections, numpy as np, pandas as pd, polars as pl\ndef helper(): x.clear()\n"
        "def frame(): return pd.DataFrame({'a': [1., None], 's': ['u', 'v'], 'k': pd.Categorical(['m', 'n'])})\n"
        f"x = {value}; held = [x]"
    )
    before = kernel.value("repr(x)")
    assert turn(kernel, server, "repr(x)") is None
    assert turn(kernel, server, change) == "Changed x"
    assert undo(kernel).startswith("Restored: x.")
    assert kernel.value("repr(x), held[0] is x") == (before, True)


def test_the_users_own_changes_never_count_and_are_left_alone(kernel, server, folder):
    kernel.run("a, b, c = [1], 1, 1")
    server.script(
        [("run_python", {"code": "a.append(2); b = c = 2; d = []"}), ("write_file", {"path": "f", "content": "x"})]
    )
    assert "mine" not in kernel.run("mine = 1\n%agent -y -o said go\nmine = 2").text
    kernel.run("a.append(3); b = 3; d.append(1)")
    (folder / "f").write_text("edited")
    assert undo(kernel).startswith("Restored: c.\nRemoved said.\nLeft alone, as changed since: a, b, d, f.")
    assert kernel.value("a, b, c, d, mine") == ([1, 2, 3], 3, 1, [1], 2)


def test_what_cannot_be_restored_is_named_when_the_turn_ends(kernel, server, folder):
    (folder / "huge.bin").write_bytes(bytes(20_000_001))
    kernel.run(
        "%config Squilla.undo_limit_mb = 1\nimport numpy as np, sqlite3, matplotlib.figure\n"
        "big, seen, db = np.zeros(10**6), np.ones(10**6), sqlite3.connect(':memory:')\n"
        "axes = matplotlib.figure.Figure().subplots()"
    )
    code = "big[-1] = 1; n = seen.sum(); db.execute('select 1'); axes.plot([1]); open('huge.bin', 'w').close()"
    server.script([("run_python", {"code": code})])
    said = kernel.run("%agent -y go").text
    assert "Changed axes, big · created n · wrote huge.bin" in said
    not_covered = "axes (a part of it can't be copied), big (over the 1 MB for copies)"
    assert f"» Undo doesn't cover {not_covered}.\n" in said
    lost = undo(kernel).split("\n")[2]
    assert (folder / "huge.bin").stat().st_size == 20_000_001
    assert all(words in lost for words in ["big (changed in place; the limit for copies is 1 MB)", "axes (a part"])


def test_earlier_turns_share_one_more_limit_which_counts_rebound_values(kernel, server):
    kernel.run(
        "%config Squilla.undo_limit_mb = 1\nimport weakref, numpy as np\n"
        "x, y, z = np.zeros(10**6), np.zeros(10), 0; first = weakref.ref(x)"
    )
    turn(kernel, server, "x = 1")
    assert kernel.value("first() is not None")
    turn(kernel, server, "y += 1; made = np.ones(3)")
    turn(kernel, server, "z = 1")
    turn(kernel, server, "print(x)")
    kernel.run("second = weakref.ref(made); del made; __import__('gc').collect();")
    assert kernel.value("first(), second()") == (None, None)
    assert undo(kernel).startswith("Restored: z.")
    assert '"%squilla undo 2" reaches further back' in undo(kernel)
    assert "Only 2 turns could be reached" in kernel.run("%squilla undo 3").printed
    assert kernel.value("x, y.any().item(), z") == (1, False, 0)


@pytest.mark.parametrize("written", ["0", "-1", "two", "1 2", "²"])
def test_undo_takes_only_a_number(kernel, written):
    assert "takes a number of turns" in kernel.attempt(f"%squilla undo {written}").error


LIBRARIES = """import dataclasses, numpy as np, pandas as pd, xarray as xr
@dataclasses.dataclass
class Box: held: object
"""


@pytest.mark.parametrize(
    ("made", "edit"),
    [
        ("pd.DataFrame({'a': np.arange(10**6), 's': 'x'})", "x.loc[1:900, 'a'] = -1"),
        ("pd.DataFrame({'a': np.arange(10**6), 's': 'x'})", "x.loc[500_001, 's'] = 'y'"),
        ("pd.DataFrame({'a': [1]})", "x.attrs['unit'] = 'kg'"),
        ("xr.Dataset({'t': ('n', np.zeros(5))})", "x['t'][2] = 1"),
        ("Box([1])", "x.held.append(2)"),
        ("iter([1, 2])", "next(x)"),
        ("[[n] for n in range(300_000)]", "x[-1].append(0)"),
    ],
)
def test_a_small_edit_of_the_users_is_never_deleted(kernel, server, made, edit):
    kernel.run(f"%config Squilla.undo_limit_mb = 1\n{LIBRARIES}")
    turn(kernel, server, f"x = {made}")
    kernel.run(edit)
    assert undo(kernel).startswith("Left alone, as changed since: x.") and kernel.value("'x' in globals()")


def test_an_edit_of_what_the_turn_took_out_of_a_list_is_left_too(kernel, server):
    kernel.run("inner = [1]; outer = [inner]")
    turn(kernel, server, "outer.clear()")
    kernel.run("inner.append(2)")
    assert undo(kernel).startswith("Left alone") and kernel.value("inner") == [1, 2]


def test_a_frame_counts_at_its_true_size(kernel, server):
    kernel.run(LIBRARIES + "df = pd.DataFrame({k: pd.Categorical.from_codes([0] * 10**6, ['a']) for k in 'abcde'})")
    turn(kernel, server, "earlier = 1")
    assert turn(kernel, server, "df['n'] = 1") == "Changed df"
    undo(kernel)
    assert kernel.value("list(df), earlier") == (list("abcde"), 1)


def test_a_fitted_pipeline_and_an_overwritten_file_are_listed_and_restored(kernel, server, folder):
    (folder / "data.csv").write_bytes(b"a,b\r\n1,0\r\n2,1\r\n4,1\r\n")
    kernel.run(
        LIBRARIES + "from sklearn import pipeline, preprocessing, tree\npath = pathlib.Path('.')\n"
        "box = Box(pd.read_csv('data.csv'))\nsteps = preprocessing.StandardScaler(), tree.DecisionTreeRegressor()\n"
        "pipe = pipeline.make_pipeline(*steps).fit(box.held[['a']], box.held.b)\n"
        "def state(): return pipe.predict(box.held[['a']]).tolist(), steps[0].mean_.tolist(), steps[1].max_depth"
    )
    before = kernel.value("state()")
    assert turn(kernel, server, "pipe.predict(box.held[['a']])") is None
    refit = "box.held['a'] *= -9; pipe.set_params(decisiontreeregressor__max_depth=1).fit(box.held[['a']], [5, 6, 7]);"
    assert turn(kernel, server, refit, "box.held.to_csv(path / 'data.csv')") == "Changed box, pipe · wrote data.csv"
    assert undo(kernel) == "Restored: pipe, box, data.csv.\n"
    assert kernel.value("state()") == before and (folder / "data.csv").read_bytes().endswith(b"\r\n4,1\r\n")


@not_on_windows("Windows has no limit on a process's file sizes")
def test_an_undo_that_fails_can_be_tried_again(kernel, server, folder):
    (folder / "notes.txt").write_text("old " * 1000)
    turn(kernel, server, "n = 1", ("write_file", {"path": "notes.txt", "content": "new"}))
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({}, resource.RLIM_INFINITY))"
    kernel.run(limit.format(100))
    failed = undo(kernel)
    kernel.run(limit.format("resource.RLIM_INFINITY"))
    assert "Could not restore: notes.txt (File too large)" in failed and "run this again" in failed
    assert undo(kernel) == "Restored: notes.txt.\n" and (folder / "notes.txt").read_text() == "old " * 1000


def test_no_code_of_an_awkward_object_runs_and_nothing_lazy_is_computed(kernel, server, folder):
    hooks = [
        "__eq__",
        "__hash__",
        "__copy__",
        "__deepcopy__",
        "__reduce_ex__",
        "__getstate__",
        "__iter__",
        "__len__",
        "copy",
        "items",
    ]
    kernel.run(
        f"import dask.array, pandas as pd\n"
        f"hooks = dict.fromkeys({hooks}, lambda *_, **__: mark('called') or time.sleep(600))\n"
        "odd = [type('Odd', (base,), hooks)() for base in (object, list, dict)]\n"
        "odd.append(dask.array.from_delayed(dask.delayed(mark)('called'), (1,), float))\n"
        "box = type('Box', (), {})()\n"
        "box.odd, box.n = odd, 1\ndel odd, hooks"
    )
    assert turn(kernel, server, "box.n = 2") == "Changed box"
    undo(kernel)
    assert kernel.value("box.n") == 1 and not (folder / "called").exists()


def test_an_interrupted_turn_can_be_undone(kernel, server):
    kernel.run("rows = [1]")
    server.script([("run_python", {"code": "rows.clear(); half = 1; mark('began'); time.sleep(600)"})])
    cell = kernel.start("%agent -y go")
    kernel.until_file("began")
    kernel.interrupt()
    assert "Changed rows · created half" in kernel.finish(cell).text
    undo(kernel)
    assert kernel.value("rows, 'half' in globals()") == ([1], False)


def test_a_change_made_by_the_users_own_tool_counts(kernel, server):
    kernel.run("log = []\ndef note():\n    global count\n    count = 1\n    log.append(1)")
    assert turn(kernel, server, ("note", {}), flags="-t note") == "Changed log · created count"
