"""Makes a call of run_python from a small model's block: decides whether it is scratch code, and completes it."""

import ast
import functools
import importlib.util
import itertools
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from ...runtime.results import failed_line
from ...types.messages import Message
from ...types.model import CodeBlocks
from ..flow.facts import facts_of
from ..flow.graph import Flow, Step
from ..flow.syntax import as_source, is_import, statements
from .intent import Intent, intent_of

TOOL = "run_python"
NOT_AS_SCRATCH = "call it again without scratch"  # in the result of a call that can run only as ordinary code
_USUAL_ALIASES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot", "sns": "seaborn", "sm": "statsmodels.api"}
_LOADING = re.compile(r"(\w+) = (?:\w+\.)*(?:read|load)_\w+\(.*\)")
_ASKS_TO_LOAD = re.compile(r"\b(re-?)?(load|read)|\b(file|reset|restore|original)", re.IGNORECASE)
_HAS_RUN = 'print("That code has already run.")'
_MOST_FAILURES = 3  # in a row, after which the model may give up


def terms_for(messages: Sequence[Message], variables: Container[str]) -> CodeBlocks:
    """Return how to take the blocks of the reply to these messages. `variables` has the kernel's names."""
    start = max((at for at, message in enumerate(messages) if _is_typed_by_user(message)), default=0)
    intent = intent_of(messages[start].prompt or messages[start].text)
    calls = _BlockCalls(intent, messages[:start], messages[start:], variables)
    return CodeBlocks(TOOL, calls.arguments_for, run=intent is not Intent.SHOW, is_due=calls.needs_mending)


def _is_typed_by_user(message: Message) -> bool:
    return message.role == "user" and bool(message.prompt or not message.text.startswith("["))


@dataclass(frozen=True)
class _BlockCalls:
    intent: Intent
    earlier_turns: Sequence[Message]
    this_turn: Sequence[Message]
    variables: Container[str]

    @property
    def needs_mending(self) -> bool:
        """Whether the last code raised an error, and the model should go straight to new code."""
        results = [message for message in self.this_turn if message.role == "tool"]
        errors = list(itertools.takewhile(_is_error_in_code, reversed(results)))
        return 0 < len(errors) < _MOST_FAILURES

    def arguments_for(self, code: str) -> dict[str, Any]:
        if code.startswith("%%"):
            return {"code": code}
        code = _without_repeated_start(self._without_reloading(code), _last_lasting_code(self.this_turn))
        whole = "\n".join([*self._missing_from(code), code])
        if not self._only_looks(whole):
            return {"code": whole}
        return {"code": whole + _echo_of_last_name(code), "scratch": True}

    def _without_reloading(self, code: str) -> str:
        """Drop a line that the model copied from the cell that loaded a frame, as it would hide later changes to it."""
        said = [message.text for message in [*self.earlier_turns, *self.this_turn] if message.role == "user"]
        if _ASKS_TO_LOAD.search(self.this_turn[0].prompt or self.this_turn[0].text):
            return code

        def is_copied(line: str) -> bool:
            loading = _LOADING.fullmatch(line)
            return bool(loading and loading[1] in self.variables) and any(f"\n{line}\n" in text for text in said)

        return "\n".join(line for line in code.split("\n") if not is_copied(line)) or code

    def _only_looks(self, code: str) -> bool:
        facts = facts_of(code)
        if facts.commands or facts.magics:
            return False
        if any(message.failed and NOT_AS_SCRATCH in message.text for message in self.this_turn):
            return False
        return self.intent is Intent.LOOK or not (facts.may_change or facts.makes - facts.aliases)

    def _missing_from(self, code: str) -> list[str]:
        """Return the usual imports, and the statements of earlier scratch code, that this code takes for granted."""
        candidates = [*_usual_imports(), *_scratch_statements(self.earlier_turns)]
        candidates = self._without_changes_to_variables(candidates)
        if self.intent is Intent.LOOK:
            candidates += _not_done_again(_scratch_statements(self.this_turn), code)
        steps = _as_steps(candidates)
        needed = Flow([*steps, Step("", facts_of(code).reads)]).needed({step.key for step in steps})
        return [line for number, line in enumerate(candidates) if str(number) in needed]

    def _without_changes_to_variables(self, lines: Sequence[str]) -> list[str]:
        """Leave out the statements that would change the user's variables, and all that build on those."""
        steps = _as_steps(lines)
        imports = {step.key for step, line in zip(steps, lines, strict=True) if facts_of(line).aliases}
        changing = {step.key for step in steps if any(name in self.variables for name in step.makes)}
        left_out = changing | Flow(steps).downstream(changing - imports)
        return [line for number, line in enumerate(lines) if str(number) not in left_out]


def _last_lasting_code(messages: Sequence[Message]) -> str:
    """Return the latest code that worked and was no scratch work."""
    worked = {message.call_id for message in messages if not message.failed}
    calls = [call for message in messages for call in message.calls if call.name == TOOL and call.id in worked]
    lasting = [str(call.arguments.get("code", "")) for call in calls if not call.arguments.get("scratch")]
    return lasting[-1] if lasting else ""


def _without_repeated_start(code: str, earlier: str) -> str:
    """Drop the earlier code from the start of a block. A small model copies it, which would apply its change twice."""
    done = [ast.dump(statement) for statement in statements(earlier) if not is_import(statement)]
    own = [statement for statement in statements(code) if not is_import(statement)]
    if not done or [ast.dump(statement) for statement in own[: len(done)]] != done:
        return code
    imports = [statement for statement in statements(code) if is_import(statement)]
    return as_source([*imports, *own[len(done) :]]) if own[len(done) :] else _HAS_RUN


def _as_steps(lines: Sequence[str]) -> list[Step]:
    return [Step.of(str(number), facts_of(line)) for number, line in enumerate(lines)]


def _not_done_again(lines: Sequence[str], code: str) -> list[str]:
    """Leave out the statements that the code repeats, and all that build on those, as they would come too early."""
    own = {ast.unparse(statement) for statement in statements(code) if not is_import(statement)}
    left_out = Flow(_as_steps(lines)).downstream({str(number) for number, line in enumerate(lines) if line in own})
    return [line for number, line in enumerate(lines) if str(number) not in left_out]


def _is_error_in_code(result: Message) -> bool:
    return result.failed and result.name == TOOL and "<cell>" in result.text


@functools.cache
def _usual_imports() -> list[str]:
    installed = (item for item in _USUAL_ALIASES.items() if importlib.util.find_spec(item[1].partition(".")[0]))
    return [f"import {module} as {alias}" for alias, module in installed]


def _scratch_statements(messages: Sequence[Message]) -> list[str]:
    """Return the statements that ran in these messages' scratch calls. Of each name, only its latest call's count."""
    results = {message.call_id: message for message in messages if message.role == "tool"}
    earlier: list[str] = []
    for call in (call for message in messages for call in message.calls):
        if call.name != TOOL or call.arguments.get("scratch") is not True or call.id not in results:
            continue
        result = results[call.id]
        failed_at = (failed_line(result.text) or 0) if result.failed else float("inf")
        code = str(call.arguments.get("code", ""))
        ran = [ast.unparse(item) for item in statements(code) if (item.end_lineno or 0) < failed_at]
        made = Flow(Step.of("", facts_of(line)) for line in ran).made()
        earlier = [line for line in earlier if made.isdisjoint(facts_of(line).makes)] + ran
    return earlier


def _echo_of_last_name(code: str) -> str:
    """Return a line that shows what the code last assigns, if it would else show nothing."""
    match statements(code)[-1:]:
        case [ast.Assign([ast.Name(name)])] if facts_of(code).mentions.isdisjoint({"print", "display", "plt"}):
            return f"\n{name}"
    return ""
