"""A cell with --each: a turn per item."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..agent import as_tools, model_name
from ..core.messages import Turn
from ..core.text import one_line, plural
from ..core.turn import TurnRun
from ..journal.ledger import Ledger
from ..journal.library import Library, Question
from ..journal.playback import Surroundings
from ..journal.record import digest
from ..mapping.items import Items
from ..mapping.run import AT_ONCE, MapRun, Plan
from . import flags
from .cell import AgentCell
from .prompt import evaluate, item_renderer
from .replay import with_replay
from .view.state import Ending

_SHOWN = 5  # of the answers, and of the failures
_HOW_TO_ASK = "run this cell once with --fresh"


class MapCell(AgentCell):
    def _prepare(self, namespace: Mapping[str, Any]) -> TurnRun:
        session, order, answer, replay = self._session, self._order, self._answer, self._session.settings.replay
        setup = self._setup("", as_tools(session.find_tool(name, namespace) for name in order.tools))
        written = order.given[flags.EACH]
        items = Items.of(evaluate(written, namespace, f"--each {written}"))
        render, wholes = item_renderer(order.text, namespace, session.mask)
        plan = Plan(
            items,
            render,
            answer,
            Surroundings("", how_to_ask=_HOW_TO_ASK, private=session.settings.privacy != "samples"),
            order.count(flags.JOBS) or AT_ONCE,
            order.count(flags.SAMPLE),
            order.budget,
            strict=replay == "strict",
            fresh=flags.FRESH in order.given,
        )
        typed = session.mask(order.text)
        asked = digest(typed, wholes, answer and answer.schema, sorted(order.tools), "each")
        library = Library([]) if replay == "off" else session.library
        self._ledger = Ledger(library, Question(asked, typed, model_name(self._spec)))
        self._map = MapRun(self._conversation, setup, order.text, plan, self._ledger, deadline=order.deadline)
        self._asks = self._map.asks_the_model
        return self._map

    @property
    def _asks_the_model(self) -> bool:
        return self._asks

    def _for_export(self, turn: Turn, answered: int) -> str:
        total, known = len(self._map.results), self._ledger.known
        said = f"Asked of each item of `{self._order.given[flags.EACH]}`; {answered:,} of {total:,} have an answer."
        calls = sum(len(item.turn.every_call) for key in self._map.keys if (item := known.get(key)) and item.turn)
        said += f" Not run again here: their {plural(calls, 'call')}." if calls else ""
        return f"{said}\n\n*Model: {turn.model}*"

    def _conclude(self, ending: Ending) -> Ending:
        results, mask, ledger = self._map.results, self._session.mask, self._ledger
        answers = [(position, value) for position, value in enumerate(results) if value is not None]
        if answers or results.errors or ending.turn.status != "failed":  # one that could not begin replaces nothing
            self._bind(results)
            self._set_aside(ending.turn, self._order.text, self._for_export(ending.turn, len(answers)))
        elif self._name:
            self._set_aside(ending.turn)
        lines = _first(
            [(at, value if isinstance(value, str) else repr(value)) for at, value in answers[:_SHOWN]], len(answers)
        )
        errors = list(results.errors.items())
        lines += _first([(at, f"failed: {error}") for at, error in errors[:_SHOWN]], len(errors), "; see .errors")
        notes = [] if self._order.out else ["To get the results, add --out NAME and run this again."]
        ending = dataclasses.replace(ending, listing=mask("\n".join(lines)), notes=[*ending.notes, *notes])
        if not ledger.library.journals:
            return ending
        stored = ledger.for_output(self._map.keys)
        return with_replay(ending, self._map.replay, stored, in_journal=ledger.in_journal)


def _first(shown: list[tuple[int, str]], count: int, advice: str = "") -> list[str]:
    more = [f"… and {count - len(shown):,} more{advice}"] if count > len(shown) else []
    return [*(f"{position}: {one_line(text, 300)}" for position, text in shown), *more]
