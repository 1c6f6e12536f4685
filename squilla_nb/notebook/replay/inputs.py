"""What a turn in a notebook depends on besides its calls' results. docs/matching.md lists the rules."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...features.number_sources import Source, has_source
from ...journal.abridging import GAP
from ...journal.record import CellMark, Record, digest
from ...journal.staleness import Difference, TurnInputs
from ...runtime.scopes import Scope
from ...text import one_line
from ...types.messages import Turn
from ..commands import keeping
from ..compat.summaries import former_summaries, summaries_of_0_2
from ..context.briefing import Briefer
from ..document.cells import Cell, Document
from ..effects.changes import Changes, few, until_soon_after
from ..effects.named import named_by
from ..flow import code
from ..history.entries import TurnEntry
from ..session import Session
from ..tools.turn_cells import TurnCells
from ..values import content as legacy
from ..values.fingerprints import difference
from .measured import Measured, in_backticks, named_in_prompt, of_variable


def recorded_privacy(record: Record, setting: str) -> str:
    """Return the level that a record was made under. An older one shows only whether that was below samples."""
    if record.notebook:
        return record.notebook.privacy
    return "schema" if record.private and setting == "samples" else setting


def last_error(document: Document) -> str | None:
    """Return a digest of the error that the user's last cell raised."""
    cell = document.last_run
    return cell.run.mark.error if cell and cell.run and cell.run.mark else None


@dataclass(kw_only=True)
class KernelInputs(TurnInputs):
    session: Session
    cells: TurnCells
    changes: Changes
    measured: Measured
    briefer: Briefer
    prompt: str
    values: dict[str, str]  # by expression, the fingerprints of the prompt's values that did not go in whole
    out: str | None
    in_background: bool
    configured_effort: str | None  # wherever it was set; records before version 3 hold that
    skips: set[str] = field(default_factory=set)  # calls that don't run, for a reason other than a cell
    last_changes: Changes | None = None  # of a last run that stands in for this one
    carried: Sequence[Difference] = ()  # what that run found
    is_undone: bool = False
    _former_summaries: dict[str, str] = field(default_factory=dict)  # of the variables, as an older record has them

    @property
    def _document(self) -> Document:
        return self.cells.state.document

    def begin(self, record: Record | None) -> None:
        """Measure what the turn starts from, on the kernel's thread."""
        if record is None:
            self.measured.take(named_in_prompt(self.prompt) | self._read_above())
        elif record.rules >= 3 and not self.is_undone:
            self.measured.take_for(record, self._excused(record))
            if record.rendering < 3:
                keys = [*(record.depends.shown or ()), *(record.depends.numbers or {}).values()]
                names = {key.removeprefix("variable ") for key in keys if key.startswith("variable ")}
                self._former_summaries = self._summaries_as_in(record, names)

    def _summaries_as_in(self, record: Record, names: set[str]) -> dict[str, str]:
        """Return these variables' summaries as the release that made the record would word them."""
        session, level = self.session, self.cells.state.privacy
        if record.rendering == 1:
            return former_summaries(session.shell, names, session.wide_mask, level == "samples")
        masker = session.masker if session.settings.mask_secrets else None
        return summaries_of_0_2(session.shell, names, masker, session.summariser_at(level))

    def _summary_of(self, name: str) -> str | None:
        line = self.briefer.summary_of(name)
        return line and self._former_summaries.get(name, line)

    def _read_above(self) -> set[str]:
        cell, shell = self._document.code_above, self.session.shell
        return named_by(cell.source, shell.user_ns, shell.user_global_ns).reads if cell and cell.run else set()

    def _excused(self, record: Record) -> set[str]:
        stands_in = self.last_changes.names() if self.last_changes else set()
        return keeping.names_in_cells(record, self._document) | stands_in

    def completed(self, record: Record, sources: dict[str, Source | None], scope: Scope) -> Record:
        record = self.cells.completed(record)
        assert record.notebook is not None
        notebook, measured, above = record.notebook, self.measured, self._document.code_above
        is_replaced = above is not None and (above.place or above.id) in notebook.cells
        answered = set() if self.in_background else in_backticks(record.rounds[-1].text)
        only_above = self._read_above() - named_in_prompt(self.prompt) - measured.read - answered
        unused = self.changes.names() if self.in_background else measured.made - measured.read
        unused |= {*notebook.owned, *(only_above if is_replaced else ())}
        before = {name: found for name, found in measured.variables.items() if found and name not in unused}
        after = measured.now(answered - before.keys() - set(notebook.owned), until_soon_after(scope)())
        asked = self if notebook.privacy != "none" else dataclasses.replace(self, instructions="")
        depends = dataclasses.replace(
            asked.depends(),
            cell=self._mark(above, is_compared=not is_replaced) if above else None,
            variables={name: found for name, found in after.items() if found},
            used=before,
            read_above=tuple(sorted(only_above & before.keys())),
            files={name: " ".join(sorted(found)) for name, found in measured.files.items() if found},
            values=self.values,
            numbers={number: key for number, source in sources.items() if source and (key := self._key_of(source))},
            shown={key: shown for key in self.briefer.told_keys if (shown := self._shown(key))},
        )
        return dataclasses.replace(record, depends=depends)

    def _mark(self, cell: Cell, *, is_compared: bool) -> CellMark:
        output = cell.run.output_digest if cell.run and is_compared and not cell.is_edited else ""
        source = self._structure(cell) if is_compared else ""
        return CellMark(cell.place, source, output, last_error(self._document))

    def _structure(self, cell: Cell) -> str:
        return code.structure_digest(self.session.wide_mask(cell.source))

    def _key_of(self, source: Source) -> str:
        """Return the name under which a record knows where a number came from, or "" for the turn's own results."""
        kind, _, name = source.key.partition(" ")
        if kind == "cell" and (cell := self._document.get(name)):
            return f"cell {cell.place or ''} {self._structure(cell)[:8]}"
        for item in self.cells.state.placed if kind == "turn" else ():
            if item.entry.turn and item.entry.turn.id == name:
                return f"turn {self._document.cells[item.index].place or ''} {self._prompt_digest(item.entry)}"
        return source.key if kind == "variable" else ""

    def _prompt_digest(self, asked: TurnEntry) -> str:
        return digest(self.session.wide_mask(asked.prompt))[:8]

    def _shown(self, key: str, *, with_output: bool = True) -> str | None:
        """Return a short digest of a cell or a variable as the model would be shown it, or None if unknown."""
        kind, _, name = key.partition(" ")
        if kind == "variable":
            return digest(line)[:8] if (line := self._summary_of(name)) else None
        cell = self._document.get(name)
        if cell is None or cell.place != name or (cell.kind == "code" and cell.run is None):
            return None
        return digest(self._structure(cell), cell.run and (cell.run.output_digest if with_output else ""))[:8]

    def _shows_otherwise(self, key: str, then: str) -> bool:
        """Whether a cell or a variable has changed. A cell that a turn had just made had no output to compare."""
        return self._shown(key) not in (None, then) and self._shown(key, with_output=False) != then

    def calls_to_skip(self, record: Record) -> set[str]:
        return keeping.calls_in_cells(record, self._document) | self.skips

    def calls_to_excuse(self, record: Record) -> set[str]:
        owned = keeping.names_in_cells(record, self._document)
        return {call.id for call in record.every_call if owned.intersection(call.reads or ())}

    def differences(
        self, record: Record, earlier: Sequence[Turn], turn: Sequence[Source], scope: Scope
    ) -> list[Difference]:
        if self.is_undone:
            return []
        if record.rules < 3:
            excused = {*self._excused(record), self.out or ""}
            found = legacy.differences(record, self.session.shell, self._document, self.session.wide_mask, excused)
            settings = dataclasses.replace(self._as_sent(record), effort=self.configured_effort)
            return [*map(Difference.plain, found), *TurnInputs.differences(settings, record, earlier, turn, scope)]
        after = {name: then for name, then in record.depends.variables.items() if name not in self._excused(record)}
        now, namespace = self.measured.now(after, scope.check), self.session.shell.user_ns
        found_after = (
            of_variable(name, name in now, difference(then, now.get(name, ""), namespace.get(name)))
            for name, then in after.items()
            if now.get(name) not in (then, "") and name != self.out
        )
        return [*self.carried, *self.differences_at_start(record), *found_after, *self._lost_numbers(record, turn)]

    def _as_sent(self, record: Record) -> "KernelInputs":
        was_sent = recorded_privacy(record, self.session.settings.privacy) != "none"
        return self if was_sent else dataclasses.replace(self, instructions="")

    def differences_at_start(self, record: Record) -> list[Difference]:
        """Return what can be seen to have changed before any of the turn's code has run."""
        if record.rules < 3 or self.is_undone:
            return []
        then, cell = record.depends.cell, self._cell_above(record)
        excused = self._excused(record) | set(() if cell else record.depends.read_above or ())
        files = (self.last_changes or self.changes).files
        written = {path.name for path in [*files.touched, *files.writes]} if self.last_changes else set()
        found = list(self.measured.differences(excused, written))
        for expression, value in (record.depends.values or {}).items():
            is_told = expression in (record.depends.used or ())
            if (
                not is_told
                and self.values.get(expression, value) != value
                and excused.isdisjoint(named_in_prompt(f"`{expression}`"))
            ):
                found.append(Difference.plain(f"`{one_line(expression, 60)}` has changed"))
        if then and cell and then.code not in ("", self._structure(cell)):
            found.append(Difference.plain("the code of the cell above has changed"))
        elif then and then.output and cell and cell.run and cell.run.output_digest not in ("", then.output):
            found.append(Difference.plain("the output of the cell above has changed"))
        return [*found, *self._as_sent(record).changed_settings(record)]

    def lasting(self, found: Sequence[Difference]) -> list[Difference]:
        """Return those differences that can't be measured again once the turn's code has run."""
        changed = tuple(f"`{name}` " for name in self.changes.names())
        return [
            item for item in found if item.for_model.startswith(changed) or item.for_model.endswith("another result")
        ]

    def _cell_above(self, record: Record) -> Cell | None:
        """Find the cell that was above the recorded turn: by its id, its code, or else its place."""
        then, document = record.depends.cell, self._document
        if then is None:
            return None
        if found := document.get(then.id):
            return found if found.kind == "code" else None
        same_code = (
            cell for cell in reversed(document.above) if cell.is_users_code and self._structure(cell) == then.code
        )
        return next(same_code, None) or (None if then.id and document.has_ids else document.code_above)

    def _lost_numbers(self, record: Record, own: Sequence[Source]) -> Iterator[Difference]:
        """Yield the numbers of the answer that have lost their source, or whose source is a stale answer."""
        if not (numbers := record.depends.numbers):
            return
        ran = [cell.outputs for cell in self._document.above if cell.is_users_code and cell.run]
        outputs = [Source("", text) for shown in ran for text in (shown.text, shown.plain)]
        for number, key in numbers.items():
            kind, place, check = [*key.split(" "), "", ""][:3]
            if kind == "turn":
                texts = self._texts_of_turn(place, check)
            elif kind == "cell":
                texts = self._texts_of_cell(place, check, record)
            else:
                is_excused = place in self._excused(record) or self.cells.state.privacy != recorded_privacy(record, "")
                texts = None if is_excused or (line := self._summary_of(place)) == "" else [line or ""]
            if texts is not None and not has_source(number, [*(Source("", text) for text in texts), *own, *outputs]):
                yield Difference.plain(
                    f"{number} came from {_WHERE.get(kind) or f'`{place}`'}, which no longer gives it"
                )

    def _texts_of_turn(self, place: str, prompt: str) -> list[str] | None:
        state = self.cells.state
        for item in reversed(state.placed):
            is_there = place and self._document.cells[item.index].place == place
            if (turn := item.entry.turn) and (is_there or self._prompt_digest(item.entry) == prompt):
                results = [] if turn.stale and item.entry.is_restored else [call.result for call in turn.calls]
                is_abridged = not turn.stale and any(GAP.search(result) for result in results)
                if item.entry.undone or is_abridged:
                    return None
                return [turn.prompt, *results, *([] if turn.stale else [turn.text])]
        return None

    def _texts_of_cell(self, place: str, structure: str, record: Record) -> list[str] | None:
        document = self._document
        same_code = (cell for cell in reversed(document.cells) if self._structure(cell).startswith(structure))
        if (cell := document.get(place) or next(same_code, None)) is None:
            return None if document.has_ids else [cell.source for cell in document.above if not cell.is_ours]
        is_excused = (cell.kind == "code" and cell.run is None) or place in (
            record.notebook.cells if record.notebook else ()
        )
        return None if is_excused else [cell.source, cell.outputs.text, cell.outputs.plain, cell.outputs.error]

    def quiet_changes(self, record: Record, earlier: Sequence[Turn]) -> list[str]:
        changed = []
        for key, then in (record.depends.shown or {}).items() if not self.is_undone else ():
            kind, _, name = key.partition(" ")
            is_its_own = name in self._excused(record) or name in (record.notebook.cells if record.notebook else ())
            if not is_its_own and name != self.out and self._shows_otherwise(key, then):
                changed.append(f"`{name}`" if kind == "variable" else f"cell {self._document.position_of(name)}")
        return [*([f"{few(changed)} changed"] if changed else []), *TurnInputs.quiet_changes(self, record, earlier)]


_WHERE = {"turn": "an earlier answer", "cell": "a cell"}
