"""Gives each piece of a turn's work one owner, the turn or a cell, so that Run All does it exactly once."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ...journal.effect import Effect
from ..flow.facts import CodeFacts, facts_of
from ..flow.graph import Step
from ..flow.likeness import dumps, has_effect, stands_in
from ..flow.syntax import as_source, is_import, statements
from .cell_outputs import CellOutputs


@dataclass(eq=False)
class TurnCall:
    """A call that a replay would run again. One that runs no code of the model's has no `source`."""

    call_id: str
    source: str = ""
    facts: CodeFacts = field(default_factory=CodeFacts)
    effect: Effect = field(default_factory=Effect)
    worked: bool = True
    draws: bool = False
    outputs: CellOutputs | None = None

    @property
    def statements(self) -> Sequence[ast.stmt]:
        return statements(self.source)

    @property
    def step(self) -> Step:
        return Step(self.call_id, self.facts.reads, self.facts.binds, self.effect.variables)

    @property
    def looks(self) -> bool:
        return not (self.effect.variables or self.effect.files or facts_of(self.source).may_change)

    @property
    def built_on(self) -> set[str]:
        """The variables that were there before it, and that it changed or may have changed."""
        return {*self.effect.changed, *self.effect.deleted, *self.effect.unseen}

    def is_unsafe_to_repeat(self, statement: ast.stmt) -> bool:
        facts = facts_of([statement])
        if facts.binds & facts.reads & self.built_on:
            return True
        is_definition = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        # Changing what the call has just made is safe, as that is made again too.
        changes_its_own = facts.makes and facts.makes <= self.step.makes - self.built_on
        return facts.may_change and not is_definition and not changes_its_own


@dataclass(eq=False)
class TurnsCell:
    """A code cell that the turn wrote. One that was only offered to the front end has no id."""

    id: str | None
    source: str
    runs: list[TurnCall] = field(default_factory=list)
    is_above: bool = False  # so Run All reaches it before the turn

    @property
    def step(self) -> Step:
        facts = self.runs[-1].facts if self.runs and self.runs[-1].source == self.source else facts_of(self.source)
        return Step.of(self.id or "", facts, (name for run in self.runs for name in run.effect.variables))


@dataclass(eq=False)
class Placement:
    """Code that must become a cell: after those that it `follows`, or else just before the one that it `precedes`."""

    source: str
    outputs: CellOutputs | None = None
    follows: Sequence["TurnsCell | Placement"] = ()
    precedes: TurnsCell | None = None
    call_id: str | None = None  # of the call that it takes over whole


@dataclass
class Owners:
    standing: dict[str, TurnsCell] = field(default_factory=dict)  # by call id, the cell that has the call's code
    never: set[str] = field(default_factory=set)  # the calls that can't run ahead of the cells
    placements: list[Placement] = field(default_factory=list)


def _shares_unsafe_statement(call: TurnCall, cell: TurnsCell) -> bool:
    held = set(dumps(statements(cell.source)))
    return any(ast.dump(statement) in held and call.is_unsafe_to_repeat(statement) for statement in call.statements)


def done_already(earlier: Iterable[TurnCall]) -> Callable[[ast.stmt], bool]:
    """Return a test, for each of a cell's statements in order, of whether running it would repeat an earlier change.

    A statement is run after all if the cell has meanwhile made afresh something that it changes.
    """
    unsafe = {
        ast.dump(statement)
        for call in earlier
        for statement in call.statements
        if call.worked and call.is_unsafe_to_repeat(statement)
    }
    afresh: set[str] = set()

    def is_done(statement: ast.stmt) -> bool:
        if ast.dump(statement) in unsafe and afresh.isdisjoint(facts_of([statement]).makes):
            return True
        afresh.update(facts_of([statement]).binds if not is_import(statement) else ())
        return False

    return is_done


def owners_of(steps: Sequence[TurnCall | TurnsCell], modules: set[str]) -> Owners:
    """Decide who owns each call. `steps` are in the order of time, and `modules` were imported before the turn."""
    owners, homes = Owners(), _homes(steps)
    made_by_cells: set[str] = set()  # these exist, as the turn saw them, only once its cells have run
    read_by_cells: set[str] = set()
    cells: list[TurnsCell | Placement] = []
    needed = _needed_by_cells(steps, homes)
    for work in steps:
        if isinstance(work, TurnsCell):
            if work.runs:
                made_by_cells |= work.step.makes - modules
                read_by_cells |= work.step.reads
                cells.append(work)
            continue
        follows_cells = bool(work.step.reads & made_by_cells or work.effect.variables & (made_by_cells | read_by_cells))
        if follows_cells or _is_overwritten(work, steps):
            owners.never.add(work.call_id)
        home = homes.get(work)
        if home and (follows_cells or _can_leave_the_turn(work, home, steps, homes)):
            owners.standing[work.call_id] = home
            before, after = _leftovers(work, home)
            owners.placements += [Placement(before, precedes=home)] if before else []
            cells.append(home)
            if after:
                owners.placements.append(placement := Placement(after, follows=list(cells)))
                cells.append(placement)
        elif work in needed and work.call_id not in owners.never:
            placement = Placement(work.source, work.outputs, precedes=needed[work], call_id=work.call_id)
            owners.placements.append(placement)
            cells.append(placement)
        elif follows_cells and work.source and work.worked and (work.draws or not work.looks):
            owners.placements.append(placement := Placement(work.source, work.outputs, list(cells)))
            cells.append(placement)
        else:
            continue
        made_by_cells |= work.step.makes - modules
    return owners


def _needed_by_cells(
    steps: Sequence[TurnCall | TurnsCell], homes: dict[TurnCall, TurnsCell]
) -> dict[TurnCall, TurnsCell]:
    """Return the calls that make what the turn's cells need, each with the first cell that it must precede."""
    needed: dict[TurnCall, TurnsCell] = {}
    wanted: dict[str, TurnsCell] = {}
    for work in reversed(steps):
        if isinstance(work, TurnsCell) and work.id:
            wanted = {name: cell for name, cell in wanted.items() if name not in work.step.binds}
            wanted |= dict.fromkeys(work.step.reads, work)
        elif isinstance(work, TurnCall) and work.source and work.worked and work not in homes:
            users = [cell for name, cell in wanted.items() if name in work.step.makes]
            if users:
                needed[work] = first = min(users, key=steps.index)
                wanted = {name: cell for name, cell in wanted.items() if name not in work.step.binds}
                wanted |= dict.fromkeys(work.step.reads, first)
    return needed


def _is_overwritten(call: TurnCall, steps: Sequence[TurnCall | TurnsCell]) -> bool:
    """Whether a cell above the turn has since made afresh what the call changed. A replay would change it again."""
    later = (cell for cell in steps[steps.index(call) :] if isinstance(cell, TurnsCell) and cell.is_above and cell.runs)
    changed = {*call.effect.changed, *call.effect.deleted}
    return any(changed & cell.step.binds for cell in later)


def _homes(steps: Sequence[TurnCall | TurnsCell]) -> dict[TurnCall, TurnsCell]:
    """Return the cell that has each call's code. A call that repeats a cell which has run does so on purpose."""
    homes = {}
    for number, call in enumerate(steps):
        if isinstance(call, TurnCall) and call.worked:
            cells = (
                cell for at, cell in enumerate(steps) if isinstance(cell, TurnsCell) and (at > number or not cell.runs)
            )
            for cell in cells:
                if stands_in(call.source, cell.source) or (cell.id and _shares_unsafe_statement(call, cell)):
                    homes[call] = cell
                    break
    return homes


def _can_leave_the_turn(
    call: TurnCall, home: TurnsCell, steps: Sequence[TurnCall | TurnsCell], homes: dict[TurnCall, TurnsCell]
) -> bool:
    """Whether the call can be left to its cell. One that is safe to repeat stays if the turn's other calls need it."""
    end = steps.index(home) if home.id and home.runs else len(steps)
    others = (work for work in steps[steps.index(call) + 1 : end] if isinstance(work, TurnCall) and work not in homes)
    is_needed = any(not other.looks and other.step.reads & call.step.makes for other in others)
    return not is_needed or (home.id is not None and any(map(call.is_unsafe_to_repeat, call.statements)))


def _leftovers(call: TurnCall, home: TurnsCell) -> tuple[str, str]:
    """Return what the call did before and after the statements that its cell has, as code."""
    if stands_in(call.source, home.source):
        return "", ""
    held = set(dumps(statements(home.source)))
    is_held = [ast.dump(statement) in held for statement in call.statements]
    first = next(n for n, statement in enumerate(call.statements) if is_held[n] and has_effect(statement))
    needed = [(n, item) for n, item in enumerate(call.statements) if has_effect(item) or is_import(item)]
    before = [item for n, item in needed if n < first and (not is_held[n] or is_import(item))]
    after = [item for n, item in needed if n > first and not is_held[n]]
    before = before if any(not is_held[call.statements.index(item)] for item in before) else []
    return as_source(before), as_source(after)
