"""Keeps long results out of the model's window, and lets it read the rest."""

import dataclasses
import functools
from collections.abc import Sequence

from ..engine.interfaces import ActiveCall, Proceed
from ..text import clip
from ..text.screen import ends_of
from ..types.errors import ToolError
from ..types.messages import Result
from ..types.schema import FunctionSignature
from ..types.tool import Policy, Tool
from ..types.window import is_small, scaled

READER = "read_output"
MAX_RESULT = 30_000  # characters
MAX_ARCHIVE = 20_000_000  # characters in all; the oldest results go first
_NOTE = 400  # characters that are left for the note
_SHARE = 1 / 6  # of a small window


class Archive:
    """The whole text of the results that were cut."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._count = 0
        self._page = MAX_RESULT - _NOTE  # read_output's page size: what was kept of the last cut result

    @functools.cached_property
    def reader(self) -> Tool:
        reader = Tool(self.read_output, READER, Policy("safe", run_in="loop", only_reads=True))
        return reader.with_signature(_reader_signature())

    @property
    def is_empty(self) -> bool:
        return not self._texts

    def with_reader(self, tools: Sequence[Tool], window: int | None) -> Sequence[Tool]:
        """Return the tools, and read_output if there are any.

        It is there from the start, as a change of tools loses the prompt cache. A small window has no room for that.
        """
        if not tools or (self.is_empty and is_small(window)) or any(tool.name == READER for tool in tools):
            return tools
        return [*tools, self.reader]

    async def around_call(self, call: ActiveCall, run: Proceed) -> Result:
        """Cut a result that is too long, and keep all of it here."""
        result = await run()
        limit = max(2 * _NOTE, scaled(MAX_RESULT, call.turn.window, _SHARE))
        if len(result.text) <= limit and len(result.printed) <= MAX_RESULT:
            return result
        text = self._shorten(result.text, limit)
        return dataclasses.replace(result, text=text, printed=clip(result.printed, MAX_RESULT - _NOTE))

    def _shorten(self, text: str, limit: int) -> str:
        if len(text) <= limit:
            return text
        self._page = limit - _NOTE
        self._count += 1
        self._texts[self._count] = clip(text, MAX_ARCHIVE - 100)
        while sum(map(len, self._texts.values())) > MAX_ARCHIVE:
            del self._texts[next(iter(self._texts))]
        head, tail = ends_of(text, self._page)
        advice = f"read on with read_output(id={self._count}, offset={len(head)})"
        note = f"[… {len(text) - len(head) - len(tail):,} characters left out; {advice} …]"
        return f"{head}\n{note}\n{tail}"

    async def read_output(self, id: int, offset: int = 0, find: str = "") -> str:
        """Read more of a result that was cut.

        Args:
            offset: In characters.
            find: Start at this text instead.
        """
        if (text := self._texts.get(id)) is None:
            raise ToolError(f"No output {id} is kept. Make the call again, and have it print less.")
        start = max(0, offset if offset >= 0 else len(text) + offset)
        if find:
            if (found := text.find(find, start)) < 0:
                raise ToolError(f"That text is not in output {id} after character {start:,}.")
            start = max(start, found - 200)
        if start >= len(text):
            raise ToolError(f"Output {id} has only {len(text):,} characters.")
        end = min(start + self._page, len(text))
        rest = f"read on with offset={end}" if end < len(text) else "that is the end"
        return f"{text[start:end]}\n[characters {start:,} to {end:,} of {len(text):,}; {rest}]"


@functools.cache
def _reader_signature() -> FunctionSignature:
    """Return read_output's signature, which is built once since each item of a map has an archive."""
    return FunctionSignature(READER, Archive().read_output)
