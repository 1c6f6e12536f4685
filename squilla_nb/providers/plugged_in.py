"""The published model protocol, and the factories that plug-ins register."""

import abc
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable
from typing import Any

from ..runtime.results import summary
from ..types import model
from ..types.errors import ModelError, SquillaError, UsageError
from ..types.messages import CallRequest
from ..types.model import Connection, Notifier, OnText, Reply, Request
from ..types.tool import is_async
from .quirks.fences import without_fences


class Model(model.Model):
    """A model of your own. Define `reply`. You may set `label`, and `window` to its context window in tokens."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_async(cls.reply):
            raise UsageError(
                f'{cls.__name__}.reply must be an "async def", so that it can be stopped. '
                "Await blocking work with asyncio.to_thread."
            )
        cls.label = getattr(cls, "label", cls.__name__)

    @abc.abstractmethod
    async def reply(self, request: Request, on_text: OnText) -> Reply | str:
        """Return the model's next reply. Pieces of its text that are given to `on_text` show at once."""

    @contextlib.asynccontextmanager
    async def connect(self, notifier: Notifier) -> AsyncIterator[Connection]:
        yield Connection(self.label, self._checked_reply)

    async def _checked_reply(self, request: Request, on_text: OnText) -> Reply:
        name = f"{type(self).__name__}.reply"
        try:
            reply = await self.reply(request, on_text)
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"{name} raised {summary(error).rstrip('.')}. Mend it, or try again.") from error
        match reply:
            case str():
                return Reply(reply)
            case Reply(text=str(), calls=[*calls]) if all(map(_is_a_call, calls)):
                return dataclasses.replace(reply, calls=tuple(without_fences(call, request.tools) for call in calls))
        raise ModelError(f"{name} returned {reply!r:.80}. Return text, or Reply(text, [CallRequest(id, name, {{}})]).")


def _is_a_call(call: object) -> bool:
    return isinstance(call, CallRequest) and isinstance(call.name, str) and isinstance(call.arguments, dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Factory:
    """A plug-in's factory, which is called as our own are."""

    provider: str
    function: Callable[..., object]

    def __call__(self, name: str, *, base_url: str | None, api_key: object, **extras: object) -> model.Model:
        subject = f'The provider "{self.provider}"'
        if any(extras.values()):
            raise UsageError(f"{subject} takes no extra_headers or extra_body. Remove them.")
        try:
            made = self.function(name, base_url=base_url or None, api_key=api_key)
        except SquillaError:
            raise
        except Exception as error:
            raise UsageError(f"{subject} made no model: {summary(error).rstrip('.')}. Check its factory.") from error
        if not isinstance(made, model.Model):
            raise UsageError(f"{subject} gave a {type(made).__name__}. Its factory must return a plugins.Model.")
        if isinstance(api_key, str):
            made.fetched_keys = [api_key]
        return made
