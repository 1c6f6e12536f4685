"""After any history of running, rewording, editing, moving, undoing and keeping, Run All gives what the cells say."""

import contextlib
import os
import random
import re
from dataclasses import dataclass

import pytest
from support.kernel import needs_clicks
from support.page import code
from support.server import by_prompt

START = """\
import pathlib, sqlite3
rows, n, table = [1], 1, {'a': [0]}
def grow(): rows.append(n)
class Tally:
    count = 0
    def bump(self): self.count += n
tally = Tally()
pathlib.Path('log.txt').write_text('0')
db = sqlite3.connect(':memory:')
db.execute('create table t (n)');"""
STEPS = [
    "rows.append(len(rows))",
    "n = n * 2 + 1",
    "rows = [row + n for row in rows]",
    "table['a'].append(n)",
    "table[len(table)] = sum(rows)",
    "made = [n]",
    "made = list(rows); rows.reverse(); rows.append(7)",
    "made.append(len(rows))",
    "total = sum(rows)",
    "grow()",
    "tally.bump()",
    "%%time\nn = n + len(rows)",
]
OUTSIDE_VARIABLES = [
    "with open('log.txt', 'a') as file: file.write(str(n))",
    "text = open('log.txt').read(); pathlib.Path('log.txt').write_text(text * 2);",
    "db.execute('insert into t values (?)', [n]);",
    "db.execute('update t set n = n + 1'); db.commit()",
]
NAMES = ("rows", "n", "table", "made", "total")
VARIABLES = f"{{name: globals()[name] for name in {NAMES} if name in globals()}} | {{'tally': tally.count}}"
STATE = VARIABLES + " | {'log': pathlib.Path('log.txt').read_text(), 'db': db.execute('select * from t').fetchall()}"
HISTORIES = range(int(os.environ.get("HISTORIES", "4")))
HARD_IN_RECORDS, HARD_IN_CELLS = (
    {40, 46, 121},
    {27, 44, 173, 204, 220, 380, 384, 465},
)  # seeds with rare turns, played always


def in_plain_python(sources, folder, state):
    """Return the state that this code gives from top to bottom, or None if some of it fails."""
    namespace = {}
    with contextlib.chdir(folder), contextlib.suppress(NameError):
        for source in sources:
            exec(source.replace("%%time\n", ""), namespace)
        return eval(state, namespace)


@dataclass(eq=False)
class Turn:
    """What we expect of one wording of an agent cell."""

    cell: str
    code: str
    is_undone: bool = False
    undo_cell: str | None = None
    kept_as: str | None = None


class History:
    """Plays turns whose code is only in their records."""

    steps = STEPS + OUTSIDE_VARIABLES

    def __init__(self, nb, scripts, seed):
        self.nb, self.scripts, self.draw = nb, scripts, random.Random(seed)
        self.turns, self.done = {}, []
        self.latest = None  # the turn that has just changed something
        nb.run(0)

    def ids(self):
        return [cell["id"] for cell in self.nb.cells]

    def pick(self, ids):
        ids = list(ids)
        return self.ids().index(self.draw.choice(ids)) if ids else None

    def plain(self):
        """The cells that are neither the first nor an undo."""
        return [cell["id"] for cell in self.nb.cells[1:] if "%squilla" not in cell["source"]]

    def place(self):
        """A place for a cell that parts no turn from its undo."""
        places = [at for at, source in enumerate([*self.nb.sources, ""]) if at and "%squilla undo" not in source]
        return self.draw.choice([*places, places[-1], places[-1]])

    def run(self, index):
        id = self.nb.id(index)
        ran = self.nb.run(index, check=False, answers=[self.draw.choice(["", "y", "k"])])
        turn = self.turns.get(id)
        self.latest = turn if "undo with" in ran.text and "  ok  " in ran.text and ran.status == "ok" else None
        if turn and turn.undo_cell in self.ids():
            turn.is_undone = False
        return ran

    def word(self, index):
        prompt, step = f"task {len(self.scripts)}", self.draw.choice(self.steps)
        self.scripts[prompt] = [[("run_python", {"code": step})]]
        cell = self.nb.cells[index]
        before = cell["source"], self.turns.get(cell["id"])
        cell["source"] = f"pass\n%agent {self.draw.choice(['-y ', ''])}{prompt}"
        self.turns[cell["id"]] = Turn(cell["id"], step)
        if "can't be taken back" in self.run(index).error:  # so the user goes back to the old wording
            cell["source"], self.turns[cell["id"]] = before

    def ask(self):
        self.nb.cells.insert(index := self.place(), code(""))
        self.word(index)

    def type(self):
        self.nb.cells.insert(index := self.place(), code(self.draw.choice(self.steps)))
        self.run(index)

    def run_again(self):
        if (index := self.pick([self.nb.id(0), *self.plain(), *self.turns])) is not None:
            self.run(index)

    def reword(self):
        if (index := self.pick(self.turns)) is not None:
            self.word(index)

    def delete(self):
        if (index := self.pick(self.ids()[1:])) is not None:
            self.turns.pop(self.nb.id(index), None)
            self.nb.delete(index)
            self.latest = None

    def move(self):
        undone = {turn.cell for turn in self.turns.values() if turn.undo_cell in self.ids()}
        if (index := self.pick(id for id in self.plain() if id not in undone)) is not None:
            cell = self.nb.cells.pop(index)
            self.nb.cells.insert(self.place(), cell)

    def undo(self):
        if (turn := self.latest) and turn.undo_cell not in self.ids():
            self.nb.add("%squilla undo", index := self.ids().index(turn.cell) + 1)
            turn.is_undone, turn.undo_cell, self.latest = True, self.nb.id(index), None
            if self.draw.random() < 0.5:
                self.nb.delete(index)

    def keep(self):
        if (turn := self.latest) and turn.undo_cell not in self.ids():
            before = set(self.ids())
            self.nb.add("%squilla keep"), self.nb.delete(-1)
            turn.kept_as, self.latest = next(iter(set(self.ids()) - before), turn.kept_as), None

    def restart(self):
        self.nb.restart(), self.nb.kernel.run("%squilla approve ask"), self.always()
        self.latest = None

    def always(self):
        self.nb.kernel.run(
            "get_ipython().magics_manager.registry['AgentMagics'].session.prompter.always.add('run_python')"
        )

    def play(self):
        actions = [self.ask, self.run_again, self.reword] * 2
        actions += [self.type, self.delete, self.move, self.restart]
        self.always(), self.ask()
        for _ in range(9):
            action = self.draw.choice([*actions, *[self.undo, self.keep] * 2 * bool(self.latest)])
            action()
            self.done.append(action.__name__)

    def code(self):
        for cell in self.nb.cells:
            turn, source = self.turns.get(cell["id"]), cell["source"]
            if turn and not (turn.is_undone or turn.undo_cell in self.ids() or turn.kept_as in self.ids()):
                yield turn.code
            elif not re.search("%agent|%squilla", source):
                yield source


@pytest.mark.parametrize("seed", sorted({*HISTORIES, *HARD_IN_RECORDS}))
def test_run_all_gives_the_state_of_the_surviving_cells(page, kernel, server, tmp_path, seed):
    server.otherwise = by_prompt(scripts := {})
    history = History(nb := page(START), scripts, seed)
    history.play()
    expected, requests = in_plain_python(history.code(), tmp_path, STATE), len(server.requests)
    for restarts in (False, True):
        if restarts:
            history.restart()
        # A turn asks before it changes an old variable again, which only a broken notebook can leave it to do.
        ran = nb.run_all(check=False, answers=["n"] * (expected is None and not restarts))
        story = "\n".join(
            [str(history.done), *(f"{a}\n{b.printed}{b.text}" for a, b in zip(nb.sources, ran, strict=False))]
        )
        state = kernel.value(STATE)
        is_flagged = any(cell.status != "ok" or "Stale" in cell.text or "  error  " in cell.text for cell in ran)
        assert len(server.requests) == requests, story
        if expected is None:
            assert is_flagged or not restarts, story  # without a restart, an old variable may stand in
        elif all(cell.status == "ok" for cell in ran):  # a stale turn runs its code too, so it has no excuse
            assert (state if restarts else {name: state.get(name) for name in expected}) == expected, story
        else:
            assert any(turn.undo_cell in history.ids() for turn in history.turns.values()), story


class HistoryInCells(History):
    """Plays turns whose code stands in their cells. It knows nothing of them but the cells' text."""

    steps = STEPS
    has_hidden_code = False  # code that had failed, and so stands in no cell, has since worked in a stale replay

    def run(self, index, wish=None, answers=None):
        id = self.nb.id(index)
        ran = self.nb.run(index, check=False, wish=wish, answers=answers or [self.draw.choice(["", "y", "k"])] * 3)
        self.failed = self.failed - {id} if ran.status == "ok" else self.failed | {id}
        self.has_hidden_code |= "Replayed" in ran.text and "NameError" in ran.text and "  ok  " in ran.text
        self.done.append(f"  {index}: {ran.prompts} {ran.text} {ran.error}")

    def word(self, index):
        prompt = f"task {len(self.scripts)}"
        self.scripts[prompt] = [[("run_python", {"code": self.draw.choice(self.steps)})]]
        old_code = self.nb.sources[index].partition("\n# ----")[1:]
        self.nb.cells[index]["source"] = f"%%agent{self.draw.choice([' -y', ''])}\n{prompt}{''.join(old_code)}"
        self.run(index)

    def holding(self, word):
        return self.pick(cell["id"] for cell in self.nb.cells if f"# ---- agent {word} " in cell["source"])

    def with_code(action):
        def act(self):
            if (index := self.holding("code")) is not None and self.nb.sources[index].startswith("%%agent"):
                action(self, index, *self.nb.sources[index].partition(" ----\n")[::2])

        act.__name__ = action.__name__
        return act

    @with_code
    def reword(self, index, *_):
        self.word(index)

    @with_code
    def edit_code(self, index, head, _):
        self.nb.cells[index]["source"] = f"{head} ----\n{self.draw.choice(STEPS)}"
        self.run(index)

    @with_code
    def delete_code(self, index, head, _):
        self.nb.cells[index]["source"] = head.partition("\n# ----")[0]
        self.run(index, answers=self.draw.choice([["", "y"], ["a", "", "y"]]))

    @with_code
    def duplicate(self, index, *_):
        self.nb.cells.insert(index + 1, code(self.nb.sources[index]))
        self.draw.choice([self.run, self.word])(index + 1)

    @with_code
    def split(self, index, head, its_code):
        self.nb.cells[index]["source"] = its_code
        self.nb.cells.insert(index, code(f"{head} ----"))
        self.run(index), self.run(index + 1)

    @with_code
    def undo(self, index, *_):
        self.press(index, "undo")

    @with_code
    def keep(self, index, *_):
        self.press(index, "keep")

    def press(self, index, button):
        if button in self.nb.views.get(self.nb.id(index), {}).get("actions", ()):
            self.done.append(f"  {index}: {self.nb.press(index, button)}")

    def redo(self):
        if (index := self.holding("undone")) is not None:
            self.run(index, "redo")

    def change_data(self):
        self.nb.cells[0]["source"] = START.replace("[1], 1", f"[1], {self.draw.randint(2, 9)}")
        self.run(0)

    def run_again(self):
        self.run(self.pick(cell["id"] for cell in self.nb.cells if cell["cell_type"] == "code"))

    def refresh(self):
        plan = self.nb.plan_refresh()
        self.done.append(f"  {plan}")
        for row in plan["cells"]:
            if row["id"] in self.ids():
                self.run(self.ids().index(row["id"]), "renew", answers=["", "y"])
        return plan

    def run_all(self):
        for cell in [cell for cell in self.nb.cells if cell["cell_type"] == "code"]:
            self.run(self.nb.cells.index(cell), answers=["", "y"])

    def start_anew(self):
        self.restart(), self.run_all()

    def strip_outputs(self):
        self.nb.strip_outputs(), self.start_anew()

    def play(self):
        self.failed = set()
        actions = [self.ask, self.run_again, self.reword, self.undo, self.redo] * 2
        actions += [self.type, self.delete, self.move, self.edit_code, self.delete_code, self.duplicate, self.split]
        actions += [self.keep, self.change_data, self.refresh, self.start_anew, self.strip_outputs]
        self.always(), self.ask(), self.ask()
        for action in self.draw.choices(actions, k=7):
            self.done.append(action.__name__)
            action()

    def bring_up_to_date(self):
        """Refresh, and run again what has failed. Return whether nothing is left out of date."""
        for _ in range(3):
            plan = self.refresh()
            if not (failed := [id for id in self.ids() if id in self.failed]) and not plan["cells"]:
                return "refusal" not in plan
            for id in failed:
                self.run(self.ids().index(id), answers=["", "y"])
        return False

    def code(self):
        for source in (cell["source"] for cell in self.nb.cells if cell["cell_type"] == "code"):
            yield "".join(source.partition("# ----")[1:]) if source.startswith("%%agent") else source


@needs_clicks
@pytest.mark.parametrize("seed", sorted({*HISTORIES, *HARD_IN_CELLS}))
def test_the_screen_run_all_and_plain_python_agree(page, kernel, server, tmp_path, seed):
    server.otherwise = by_prompt(scripts := {})
    history = HistoryInCells(nb := page(START), scripts, seed)
    history.play()
    is_current = history.bring_up_to_date()
    expected, sources = in_plain_python(history.code(), tmp_path, VARIABLES), nb.sources
    story = "\n".join([*history.done, *sources[1:]])
    if is_current and expected:
        assert {name: kernel.value(VARIABLES).get(name) for name in expected} == expected, story
    is_sound = expected and not (history.failed or history.has_hidden_code)
    assert is_current or not is_sound, story  # a notebook that is sound can be refreshed

    requests = len(server.requests)
    history.failed = set()
    history.start_anew()
    story += "\n".join(["", "Run All", *history.done[-len(sources) :]])
    if is_current and expected:
        assert (kernel.value(VARIABLES), history.failed) == (expected, set()), story
        assert (nb.sources, len(server.requests)) == (sources, requests), story
    elif (expected := in_plain_python(history.code(), tmp_path, VARIABLES)) and not history.failed:
        assert kernel.value(VARIABLES) == expected, story
