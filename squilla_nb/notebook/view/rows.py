"""One row of a timeline, and a call that the model is still writing."""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...features.masking import within
from ...text import one_line
from ...types.messages import Display

ACTIVE = ("waiting", "running")
_numbers = itertools.count()


@dataclass(eq=False)
class TimelineRow:
    """A call, or an attempt at a request. Times are seconds into the turn. `status` is a call's, or in ACTIVE."""

    name: str
    requested: float
    call_id: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    status: str = "waiting"
    started: float | None = None
    ended: float | None = None
    remark: str = ""  # why it waits, or which attempt it is
    output: str = ""
    quiet_since: float | None = None
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    made_calls: bool = False
    steered_after: bool = False
    depth: int = 0
    child: str = ""  # the key of the sub-agent whose turn this row shows
    worker: str = ""
    displays: Sequence[Display] = ()
    parent: "TimelineRow | None" = None  # the lane or item that it is in
    round: int = 0  # how many requests the turn had made before it
    withdrawn: str = ""  # the text of an attempt that did not finish
    is_cut_off: bool = False  # the turn was stopped while its text streamed
    key: str = field(default_factory=lambda: f"r{next(_numbers)}")
    origin: float = 0  # where its bar's axis starts: a map's items are each drawn from their own start

    @property
    def is_steer(self) -> bool:
        return self.status == "said"

    @property
    def is_scratch(self) -> bool:
        return self.name == "run_python" and bool(self.arguments.get("scratch"))

    @property
    def subject(self) -> str:
        """The arguments in a few words."""
        if not self.arguments:
            return ""
        if self.child:
            return one_line(f"{self.child} {list(self.arguments.values())[-1]}", 80)
        first = next(iter(self.arguments.values()))
        if isinstance(first, str) and first.strip():
            return one_line(first, 80)
        pairs = (
            f"{name}={json.dumps(value, ensure_ascii=False, default=repr)}" for name, value in self.arguments.items()
        )
        return one_line(" ".join(pairs), 80)


@dataclass
class Draft:
    """The call that is streaming now."""

    index: int
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def arguments(self, mask: Callable[[str], str]) -> dict[str, Any]:
        """Return the arguments that can be read from its JSON so far."""
        from pydantic_core import from_json

        try:
            values = from_json("".join(self.pieces), allow_partial="trailing-strings")
        except (ValueError, TypeError):
            return {}
        return dict(within(values, mask)) if isinstance(values, dict) else {}
