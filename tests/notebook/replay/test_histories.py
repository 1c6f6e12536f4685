"""After any history of running, rewording, deleting, moving, undoing and keeping, Run All gives what the cells say."""

import os
import random
from dataclasses import dataclass

import pytest
from support.page import code
from support.server import by_prompt

START = "rows, n, table = [1], 1, {'a': [0]}"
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
]
NAMES = ("rows", "n", "table", "made", "total")


@dataclass(eq=False)
class Turn:
    """What we expect of one wording of an agent cell."""

    cell: str
    code: str
    is_undone: bool = False
    undo_cell: str | None = None
    kept_as: str | None = None


class History:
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

    def word(self, index):
        prompt, step = f"task {len(self.scripts)}", self.draw.choice(STEPS)
        self.scripts[prompt] = [[("run_python", {"code": step})]]
        self.nb.cells[index]["source"] = f"pass\n%agent {self.draw.choice(['-y ', ''])}{prompt}"
        self.turns[self.nb.id(index)] = Turn(self.nb.id(index), step)
        self.run(index)

    def ask(self):
        self.nb.cells.insert(index := self.place(), code(""))
        self.word(index)

    def type(self):
        self.nb.cells.insert(index := self.place(), code(self.draw.choice(STEPS)))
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

    def in_plain_python(self):
        """Return the state that the cells give from top to bottom, or None if one of them fails."""
        state = {}
        for cell in self.nb.cells:
            turn, source = self.turns.get(cell["id"]), cell["source"]
            if turn and not (turn.is_undone or turn.undo_cell in self.ids() or turn.kept_as in self.ids()):
                source = turn.code
            try:
                exec("" if "%" in source else source, state)
            except NameError:
                return None
        return {name: state[name] for name in NAMES if name in state}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "12"))))
def test_run_all_gives_the_state_of_the_surviving_cells(page, kernel, server, seed):
    server.otherwise = by_prompt(scripts := {})
    history = History(nb := page(START), scripts, seed)
    history.play()
    expected, requests = history.in_plain_python(), len(server.requests)
    for restarts in (False, True):
        if restarts:
            history.restart()
        # A turn asks before it changes an old variable again, which only a broken notebook can leave it to do.
        ran = nb.run_all(check=False, answers=["n"] * (expected is None and not restarts))
        story = "\n".join(
            [str(history.done), *(f"{a}\n{b.printed}{b.text}" for a, b in zip(nb.sources, ran, strict=False))]
        )
        state = kernel.value(f"{{name: globals()[name] for name in {NAMES} if name in globals()}}")
        is_flagged = any(cell.status != "ok" or "Stale" in cell.text or "  error  " in cell.text for cell in ran)
        assert len(server.requests) == requests, story
        if expected is None:
            assert is_flagged or not restarts, story  # without a restart, an old variable may stand in
        elif all(cell.status == "ok" for cell in ran):  # a stale turn runs its code too, so it has no excuse
            assert (state if restarts else {name: state.get(name) for name in expected}) == expected, story
        else:
            assert any(turn.undo_cell in history.ids() for turn in history.turns.values()), story
