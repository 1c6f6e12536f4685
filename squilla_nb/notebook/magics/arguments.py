"""What the user typed after %agent or %%agent, checked."""

import contextlib
import keyword
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...features.typed_answers import TypedAnswer
from ...text import turn_source
from ...text.turn_source import DamagedCell, TurnSource
from ...types.errors import UsageError
from .. import flags
from ..context.prompt import evaluate


@dataclass(frozen=True)
class MagicArguments:
    text: str
    given: Mapping[flags.Flag, str]
    out: str | None
    tools: list[str]
    deadline: float | None
    source: TurnSource  # the magic's body, with any code that stands below the prompt
    renews: bool = False  # these two come from the page's buttons, Refresh and Redo
    redoes: bool = False

    @classmethod
    def read(cls, line: str, body: str) -> "MagicArguments":
        given, text = flags.parse(line, flags.AGENT_FLAGS)
        try:
            source = turn_source.read(body)
        except DamagedCell as error:
            raise UsageError(f"{error} Nothing ran.") from None
        if source.sections and flags.EACH in given:
            raise UsageError("A cell with --each holds no code. Move the code to a cell of its own, or delete it.")
        text = "\n".join(filter(None, [text, source.head.strip("\n")]))
        if not text.strip():
            raise UsageError('There is no prompt. Write it after "%agent", or on the lines below "%%agent".')
        if (out := given.get(flags.OUT)) is not None and (not out.isidentifier() or keyword.iskeyword(out)):
            raise UsageError(f"\"{out}\" can't be a variable's name. Write, for example, --out answer.")
        tools = [name.strip() for name in given[flags.TOOLS].split(",")] if flags.TOOLS in given else []
        if "" in tools:
            raise UsageError("Write the tools with commas and no spaces, as in --tools a,b.")
        for flag in flags.MAP_FLAGS:
            if flag in given and flags.EACH not in given:
                raise UsageError(f"{flag.name} is for a turn per item. Add --each and the items, or take it out.")
        if flags.PLAN in given and flags.EACH in given:
            raise UsageError("--plan is for one turn. Take it out; with --each, an item has only the tools in --tools.")
        deadline = _seconds(given[flags.DEADLINE]) if flags.DEADLINE in given else None
        return cls(text, given, out, tools, deadline, source)

    @property
    def plans(self) -> bool:
        return flags.PLAN in self.given

    def answer(self, namespace: Mapping[str, Any]) -> TypedAnswer | None:
        """Evaluate --type, or return None without it. Annotated, Any, Literal and Optional need no import."""
        if (written := self.given.get(flags.TYPE)) is None:
            return None
        usual = {name: getattr(typing, name) for name in ("Annotated", "Any", "Literal", "Optional")}
        return TypedAnswer(evaluate(written, {**usual, **namespace}, f"--type {written}"))

    def count(self, flag: flags.Flag) -> int | None:
        if (written := self.given.get(flag)) is None:
            return None
        with contextlib.suppress(ValueError):
            if (count := int(written)) > 0:
                return count
        raise UsageError(f'{flag.name} takes a whole number above 0, not "{written}".')

    @property
    def budget(self) -> float | None:
        if (written := self.given.get(flags.BUDGET)) is None:
            return None
        with contextlib.suppress(ValueError):
            if 0 <= (budget := float(written.removeprefix("$"))) < math.inf:
                return budget
        raise UsageError(f'--budget takes a number of dollars, such as 2.50, not "{written}".')


def _seconds(written: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(written)) < math.inf:
            return seconds
    raise UsageError(f'--deadline takes a number of seconds above 0, not "{written}".')
