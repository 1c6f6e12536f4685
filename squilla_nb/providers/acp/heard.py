"""What an agent has sent and the loop has not taken yet, in the order that it came."""

from collections import deque
from dataclasses import dataclass

from ...types.messages import CallRequest
from ...types.model import IncomingCall, OnText


@dataclass(frozen=True)
class _Text:
    text: str
    is_thought: bool


class _CallMark:
    """Stands where the agent reported a call of our tools. The call comes by another way, and may overtake text."""


class Heard:
    def __init__(self) -> None:
        self._items: deque[_Text | _CallMark | IncomingCall] = deque()
        self._said: list[str] = []
        self._said_before_a_call = 0  # pieces
        self._message_id: object = None

    def add_text(self, text: str, *, is_thought: bool, message_id: object = None) -> None:
        if not is_thought and message_id != self._message_id:
            text, self._message_id = f"\n\n{text}", message_id
        self._items.append(_Text(text, is_thought))

    def add_call(self, call: IncomingCall) -> None:
        self._items.append(call)

    def mark_call(self) -> None:
        self._items.append(_CallMark())

    def stream(self, on_text: OnText) -> tuple[CallRequest, ...]:
        """Pass on the text up to the first call, and return the calls that are waiting."""
        while self._items and not isinstance(item := self._items[0], IncomingCall):
            self._items.popleft()
            if isinstance(item, _CallMark):
                self._said_before_a_call = len(self._said)
            elif item.is_thought:
                on_text(item.text, reasoning=True)
            elif text := item.text if self._said else item.text.lstrip("\n"):
                self._said.append(text)
                on_text(text)
        return tuple(item.request for item in self._items if isinstance(item, IncomingCall))

    def end_reply(self, *, is_answer: bool) -> str:
        """Return the text that was passed on. An answer leaves out what the agent said ahead of its last call."""
        whole, answer = "".join(self._said), "".join(self._said[self._said_before_a_call :]).lstrip("\n")
        self._said, self._said_before_a_call = [], 0
        return answer if is_answer and answer.strip() else whole

    def take_calls(self) -> list[IncomingCall]:
        """Return the waiting calls. What was said between them is no answer, and will show as thinking."""
        calls = [item for item in self._items if isinstance(item, IncomingCall)]
        between: list[_Text] = []
        while calls and (item := self._items.popleft()) is not calls[-1]:
            if isinstance(item, _Text):
                between.append(_Text(item.text, is_thought=True))
        self._items.extendleft(reversed(between))
        return calls

    def keep_only_own_calls(self) -> None:
        """Drop what a cancelled or failed prompt has left, but for what the agent has run by itself."""
        self._items = deque(item for item in self._items if isinstance(item, IncomingCall) and item.stand_in)
