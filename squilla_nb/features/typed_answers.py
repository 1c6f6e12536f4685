"""Answers as Python values: the model is given a schema, and its final reply is validated against it."""

import copy
import dataclasses
import functools
import json
import re
from typing import Any, final

from ..engine.interfaces import Round
from ..engine.turn_messages import TurnMessages
from ..text import one_line
from ..types.errors import InvalidOutput, UsageError
from ..types.messages import Message
from ..types.schema import problems_of, without_titles

MAX_CORRECTIONS = 2
_HOW_TO_ASK = "To ask the user something, call ask_user(question). Else reply again with the corrected JSON alone."
_FENCED = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```(?=[ \t]*(?:\n|$))", re.DOTALL)


@final
class TypedAnswer:
    """Asks for one turn's answer as JSON, validates the final reply, and sets the turn's value."""

    def __init__(self, output_type: Any) -> None:
        import pydantic

        self._name = (
            output_type.__name__
            if isinstance(output_type, type)
            else re.sub(r"\b(__main__|typing)\.", "", str(output_type))
        )
        try:
            if isinstance(output_type, str | dict | list | int | float):
                raise TypeError("it is a value, not a type")
            self._adapter = pydantic.TypeAdapter(output_type)
            self.schema = without_titles(self._adapter.json_schema())
        except Exception as error:
            raise UsageError(
                f"An answer can't be a {one_line(self._name, 60)} ({one_line(str(error), 80)}). "
                "Use a plain type, list[...], Literal[...], a dataclass or a pydantic model."
            ) from None
        self._invalid = pydantic.ValidationError
        self._corrections = 0
        self._checked = False
        self._cut_off_by: str | None = None
        self._value: Any = None
        self._problem: str | None = None

    @property
    def fields(self) -> list[str]:
        return list(self.schema.get("properties", ["value"]))

    def again(self) -> "TypedAnswer":
        """Return a copy for another turn. This one must not have been used yet."""
        return copy.copy(self)

    def parse(self, text: str) -> Any:
        """Return the value in a reply that was accepted earlier. Raises InvalidOutput if it no longer fits."""
        reader = self.again()
        if problem := reader._read(text.strip()):
            raise InvalidOutput(problem)
        return reader._value

    def asked_for(self, message: Message) -> Message:
        text = f"{message.text}\n\n{self.instruction}"
        return dataclasses.replace(message, text=text, prompt=message.prompt or message.text)

    @functools.cached_property
    def instruction(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"[Your final reply must be JSON alone, with no other words, and fit this JSON Schema: {schema}]"

    def after_round(self, turn: TurnMessages, round: Round) -> None:
        """Validate a final reply, and send back one that does not fit."""
        if round.calls:
            return
        self._cut_off_by = round.reply.stop_reason or "length" if round.reply.truncated else None
        if self._cut_off_by:  # a fragment may well fit the type, and asking again would meet the same limit
            return
        self._problem, self._checked = self._read(round.reply.text.strip()), True
        if self._problem and self._corrections < MAX_CORRECTIONS:
            self._corrections += 1
            asks = "?" in round.reply.text and any(tool.name == "ask_user" for tool in round.tools)
            advice = _HOW_TO_ASK if asks else "Reply again with the corrected JSON alone."
            turn.say(f"[That reply does not fit the schema. {self._problem}. {advice}]")

    def _read(self, text: str) -> str | None:
        """Parse the reply and keep its value. Returns what is wrong with it, or None."""
        candidates = [text, *reversed(_FENCED.findall(text))]
        if self.schema.get("type") == "string":  # a label or a date may come without its quotes
            candidates.append(json.dumps(candidates[-1].strip()))
        problem = None
        for candidate in candidates:
            try:
                self._value = self._adapter.validate_json(candidate)
                return None
            except self._invalid as error:
                if problem is None or error.errors()[0]["type"] != "json_invalid":
                    problem = problems_of(error)
            except Exception as error:  # from a validator of the user's
                problem = f"{type(error).__name__}: {one_line(str(error), 300)}"
        return problem

    async def conclude(self, turn: TurnMessages) -> None:
        """Set the turn's value, or raise InvalidOutput."""
        if self._cut_off_by:
            raise InvalidOutput(
                f"No {self._name} was given: the server cut the reply off ({self._cut_off_by}). "
                "Ask for a shorter answer, or raise the limit on output tokens, such as max_tokens, in extra_body."
            )
        if not self._checked and turn.messages[-1].role == "assistant":  # it was replayed
            self._problem = self._read(turn.text.strip())
        if turn.messages[-1].role != "assistant":
            raise InvalidOutput(f"No {self._name} was given. {turn.cut_short or 'Ask again.'}")
        if self._problem:
            raise InvalidOutput(
                f"The model gave no valid {self._name} in {self._corrections + 1} tries: "
                f'{one_line(self._problem, 200)}. It said "{one_line(turn.context.mask(turn.text), 80)}". '
                "Loosen the type, or say more in the prompt."
            )
        turn.value = self._value
