"""Decides what makes a replayed answer stale, and words that. The replayer adds each call that gave another result."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..features.number_sources import Source, has_source, sign_in
from ..runtime.scopes import Scope
from ..text import one_line, plural
from ..types.errors import ReplayError
from ..types.messages import Turn
from ..types.question import Choice, Question
from .dependencies import Dependency, Difference
from .record import Record, digest


@dataclass
class TurnInputs:
    """What a turn depends on besides its results. In Python that is the system prompt; a notebook adds more."""

    instructions: str
    instructions_name: str = "the system prompt"
    how_to_ask: str = "ask again with fresh=True"
    private: bool = False
    effort: str | None = None
    extra_body: object = None
    address: str | None = None  # of the server, if the model has no name
    why_no_records: str = ""  # where the saved ones are known to be out of reach

    def settings(self) -> list[Dependency]:
        found = {
            "instructions": digest(self.instructions),
            "effort": self.effort,
            "extra_body": self.extra_body and digest(self.extra_body),
            "address": self.address and digest(self.address),
        }
        return [Dependency("setting", name, str(value)) for name, value in found.items() if value]

    def completed(self, record: Record, sources: Mapping[str, Source | None], scope: Scope) -> Record:
        """Return a new record with what its answer depends on. `sources` says where its numbers came from."""
        numbers = (
            Dependency("number in turn", number, "", sign=sign_in(number, source))
            for number, source in sources.items()
            if source and source.key and has_source(number, [source])
        )
        return dataclasses.replace(record, dependencies=(*self.settings(), *numbers))

    def changed_settings(self, record: Record) -> Iterator[Difference]:
        then, now = record.digests("setting"), {item.name: item.digest for item in self.settings()}
        efforts = [settings.get("effort", "not set") for settings in (then, now)]
        words = {
            "instructions": f"{self.instructions_name} has changed",
            "effort": f"the effort was {efforts[0]}, and is now {efforts[1]}",
            "extra_body": "extra_body has changed" if record.rules >= 3 else "",
            "address": "the model has no name, and its server's address has changed" * ("address" in then.keys() & now),
        }
        for name, said in words.items():
            if said and then.get(name) != now.get(name):
                yield Difference("setting", name, said)

    def differences(
        self, record: Record, earlier: Sequence[Turn], own: Sequence[Source], scope: Scope
    ) -> list[Difference]:
        """Return what differs from when the record was made. `own` has the replay's results and prompt."""
        found = list(self.changed_settings(record))
        if record.rules < 3:
            return [*found, *self._unseen_turns(record, earlier)]
        if earlier and (numbers := record.depends_on("number in turn")):
            sources = [*own, *(Source("", text) for turn in earlier for text in texts_of(turn))]
            lost = (item for item in numbers if not has_source(item.name, sources, item.sign))
            found += [lost_number(item, "an earlier answer") for item in lost]
        return found

    def _unseen_turns(self, record: Record, earlier: Sequence[Turn]) -> Iterator[Difference]:
        if unseen := [turn for turn in earlier if turn.id not in record.after]:
            first = "…" if self.private else one_line(unseen[0].prompt, 40)
            yield Difference("turns", "", f'it follows {plural(len(unseen), "turn")} that it never saw ("{first}")')


def texts_of(turn: Turn) -> list[str]:
    """Return what a later answer may have taken its numbers from. A stale answer vouches for none."""
    return [turn.prompt, *(call.result for call in turn.calls), *([] if turn.stale else [turn.text])]


def lost_number(number: Dependency, source: str) -> Difference:
    return Difference(number.kind, number.name, f"{number.name} came from {source}, which no longer gives it")


def note_for_model(changes: Sequence[str]) -> str:
    return f"[The replies above were replayed from an earlier run, and are stale: {_few(changes)}. Don't rely on them.]"


def stale_error(changes: Sequence[str], inputs: TurnInputs) -> ReplayError:
    return ReplayError(f"Stale: {_few(changes)}. To renew it, set SQUILLA_REPLAY=auto and {inputs.how_to_ask}.")


def unbound_error(changes: Sequence[str], name: str) -> ReplayError:
    advice = "Run it with SQUILLA_REPLAY=refresh to renew the answer."
    return ReplayError(f"Stale: {_few(changes)}. So {name} was not given the old answer. {advice}")


def question(changes: Sequence[str], name: str) -> Question:
    choices = [
        Choice("renew", "Renew it", "The model answers again, from today's results"),
        Choice("keep", "Keep the old value", f"{name} takes the stale answer"),
    ]
    typed = f"Stale: {_few(changes)}. Renew it [Enter], or keep the old value of {name} [k]? "
    return Question(f"Renew this answer before {name} takes it?", choices, typed, is_list=True)


def banner(changes: Sequence[str], how_to_ask: str) -> str:
    return f"Stale: {_few(changes)}. To get a current answer, {how_to_ask}." if changes else ""


def _few(changes: Sequence[str]) -> str:
    return "; ".join(changes[:4]) + (f"; and {len(changes) - 4:,} more" if len(changes) > 4 else "")
