"""Gives each piece of a turn's work one owner, the turn or a cell, so that Run All does it exactly once."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..effects.changes import Effect
from ..flow import code
from .cell_outputs import CellOutputs


@dataclass(eq=False)
class TurnCall:
    """A call that a replay would run again. One that runs no code of the model's has only the names that it `needs`."""

    call_id: str
    source: str = ""
    needs: frozenset[str] = frozenset()
    effect: Effect = field(default_factory=Effect)
    worked: bool = True
    draws: bool = False
    outputs: CellOutputs | None = None

    @property
    def statements(self) -> Sequence[ast.stmt]:
        return code.statements(self.source)

    @property
    def reads(self) -> set[str]:
        return code.reads(self.statements) | self.needs

    @property
    def makes(self) -> set[str]:
        return code.binds(self.statements) | self.effect.changed

    @property
    def looks(self) -> bool:
        return not self.effect.changed and not any(map(code.changes, self.statements))

    def is_unsafe_to_repeat(self, statement: ast.stmt) -> bool:
        if code.binds([statement]) & self.effect.touched & code.reads([statement]):
            return True
        is_definition = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        # Changing what the call has just made is safe, as that is made again too.
        changes_its_own = (
            changed := code.makes_or_changes([statement])
        ) and changed <= self.makes - self.effect.touched
        return code.changes(statement) and not is_definition and not changes_its_own


@dataclass(eq=False)
class TurnsCell:
    """A code cell that the turn wrote. One that was only offered to the front end has no id."""

    id: str | None
    source: str
    runs: list[TurnCall] = field(default_factory=list)
    is_above: bool = False  # so Run All reaches it before the turn

    @property
    def makes(self) -> set[str]:
        return code.makes_or_changes(code.statements(self.source)).union(*(run.effect.changed for run in self.runs))


@dataclass(eq=False)
class Placement:
    """Code that must become a cell: after those that it `follows`, or else just before the one that it `precedes`."""

    source: str
    outputs: CellOutputs | None = None
    follows: Sequence["TurnsCell | Placement"] = ()
    precedes: TurnsCell | None = None


@dataclass
class Owners:
    standing: dict[str, TurnsCell] = field(default_factory=dict)  # by call id, the cell that has the call's code
    never: set[str] = field(default_factory=set)  # the calls that can't run ahead of the cells
    placements: list[Placement] = field(default_factory=list)


def _dumps(statements: Iterable[ast.stmt]) -> list[str]:
    return [ast.dump(statement) for statement in statements]


def stands_in(source: str, cell_source: str) -> bool:
    """Whether the cell has all that this code does. If the code only looks, the cell must have all of it."""
    statements = code.statements(source)
    wanted = [statement for statement in statements if code.has_effect(statement)] or statements
    return bool(wanted) and set(_dumps(wanted)) <= set(_dumps(code.statements(cell_source)))


def _shares_unsafe_statement(call: TurnCall, cell: TurnsCell) -> bool:
    held = set(_dumps(code.statements(cell.source)))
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
        if ast.dump(statement) in unsafe and afresh.isdisjoint(code.makes_or_changes([statement])):
            return True
        afresh.update(code.binds([statement]) if not code.is_import(statement) else ())
        return False

    return is_done


def owners_of(steps: Sequence[TurnCall | TurnsCell], modules: set[str]) -> Owners:
    """Decide who owns each call. `steps` are in the order of time, and `modules` were imported before the turn."""
    owners, homes = Owners(), _homes(steps)
    made_by_cells: set[str] = set()  # these exist, as the turn saw them, only once its cells have run
    read_by_cells: set[str] = set()
    cells: list[TurnsCell | Placement] = []
    for step in steps:
        if isinstance(step, TurnsCell):
            if step.runs:
                made_by_cells |= step.makes - modules
                read_by_cells |= code.reads(code.statements(step.source))
                cells.append(step)
            continue
        follows_cells = bool(step.reads & made_by_cells or step.effect.changed & (made_by_cells | read_by_cells))
        if follows_cells or _is_overwritten(step, steps):
            owners.never.add(step.call_id)
        home = homes.get(step)
        if home and (follows_cells or _can_leave_the_turn(step, home, steps, homes)):
            owners.standing[step.call_id] = home
            before, after = _leftovers(step, home)
            owners.placements += [Placement(before, precedes=home)] if before else []
            cells.append(home)
            if after:
                owners.placements.append(placement := Placement(after, follows=list(cells)))
                cells.append(placement)
        elif follows_cells and step.source and step.worked and (step.draws or not step.looks):
            owners.placements.append(placement := Placement(step.source, step.outputs, list(cells)))
            cells.append(placement)
        else:
            continue
        made_by_cells |= step.makes - modules
    return owners


def _is_overwritten(call: TurnCall, steps: Sequence[TurnCall | TurnsCell]) -> bool:
    """Whether a cell above the turn has since made afresh what the call changed. A replay would change it again."""
    later = (cell for cell in steps[steps.index(call) :] if isinstance(cell, TurnsCell) and cell.is_above and cell.runs)
    changed = call.effect.changed & call.effect.touched
    return any(changed & code.binds(code.statements(cell.source)) for cell in later)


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
    others = (step for step in steps[steps.index(call) + 1 : end] if isinstance(step, TurnCall) and step not in homes)
    is_needed = any(not other.looks and other.reads & call.makes for other in others)
    return not is_needed or (home.id is not None and any(map(call.is_unsafe_to_repeat, call.statements)))


def _leftovers(call: TurnCall, home: TurnsCell) -> tuple[str, str]:
    """Return what the call did before and after the statements that its cell has, as code."""
    if stands_in(call.source, home.source):
        return "", ""
    held = set(_dumps(code.statements(home.source)))
    is_held = [ast.dump(statement) in held for statement in call.statements]
    first = next(n for n, statement in enumerate(call.statements) if is_held[n] and code.has_effect(statement))
    needed = [(n, item) for n, item in enumerate(call.statements) if code.has_effect(item) or code.is_import(item)]
    before = [item for n, item in needed if n < first and (not is_held[n] or code.is_import(item))]
    after = [item for n, item in needed if n > first and not is_held[n]]
    before = before if any(not is_held[call.statements.index(item)] for item in before) else []
    return code.as_source(before), code.as_source(after)
