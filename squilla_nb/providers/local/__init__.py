"""The embedded model: llama.cpp's server in a child process, which we reach over Chat Completions."""

import asyncio
import contextlib
import dataclasses
import functools
import importlib.util
import logging
import threading
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from ...types import portable_schema, window
from ...types.errors import ModelError, UsageError
from ...types.messages import Message
from ...types.model import Connection, Notifier, OnText, Reply, Request
from .. import discovery, http, openai_chat, wire
from ..quirks import ServedModel
from ..quirks.profile import Profile, Quirk
from . import hub, memory, models, server, tiny

DEFAULT = hub.File("ggml-org/Qwen3.5-4B-GGUF", "Qwen3.5-4B-Q4_K_M.gguf", "8d43d974efc48399cb58957ad49c8b26bf5a109c")
CONTEXT = 16_384  # tokens
MAX_TOKENS = 4_096  # of a reply, so that one that repeats itself ends
_PACKAGES = ("xllamacpp", "gguf", "numpy", "filelock")
_RECIPES = {"tiny": models.TINY, "small": models.SMALL}
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# Its maker's settings for use without thinking.
_QWEN_SAMPLING = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "min_p": 0.0, "presence_penalty": 1.5}


class _Agreeing:
    """A notifier that passes notices on, and answers yes by itself."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier

    def notice(self, text: str, progress: float | None = None) -> None:
        self._notifier.notice(text, progress)

    async def confirm(self, question: str) -> bool:
        return True


class _Silent:
    """A notifier for work that nobody watches. It agrees to nothing."""

    def notice(self, text: str, progress: float | None = None) -> None:
        pass

    async def confirm(self, question: str) -> bool:
        return False


class LocalModel(ServedModel):
    """The embedded model. `name` is "" (default), "small", "tiny", a GGUF path, or OWNER/REPO/FILE on Hugging Face."""

    sees_images = False
    access = "on our own computer, with llama.cpp"
    download_is_agreed = False  # the user chose this model from a list that gave its size

    def __init__(self, name: str) -> None:
        self.label = f"local:{name}" if name else "local"
        self._source = _RECIPES.get(name) or (_source_of(name) if name else DEFAULT)
        self._fields: Mapping[str, Any] = {**_NO_THINKING, "max_tokens": MAX_TOKENS}
        if self._source is DEFAULT:
            self._fields = {**self._fields, **_QWEN_SAMPLING}
        self._inquiry = discovery.Inquiry(is_ollama=False)
        self.profile = Profile()
        self.window = None if self._source is models.TINY else CONTEXT  # the tiny model chooses what it is sent
        if self._source is models.SMALL:
            self.window = window.SMALL
            self.profile = Profile({Quirk.DROPS_CALLS}, told={Quirk.DROPS_CALLS}, invents_results=True)
            self.profile.continues_replies = True
            self._fields = {**_NO_THINKING, "temperature": 0.2, "max_tokens": 1_500}
        self.profile.has_effort = False  # its thinking is off

    @property
    def request_fields(self) -> Mapping[str, Any]:
        return self._fields

    def missing(self) -> str | None:
        if all(importlib.util.find_spec(package) for package in _PACKAGES):
            return None
        return (
            'The embedded model needs the "local" extra: pip install ".[local]" in squilla_nb\'s folder. '
            'Or use a server: "%squilla model openai-chat:NAME --base-url URL".'
        )

    def read_ahead(self, system: str) -> None:
        """Start local:small's server, if it is downloaded, and have it read the system prompt while the user types."""
        if self._source is not models.SMALL or not models.SMALL.path.exists() or server.is_running(models.SMALL.path):
            return
        reader = LocalModel("small")
        reader._fields = {**self._fields, "max_tokens": 1}
        threading.Thread(target=lambda: asyncio.run(reader._read(system)), name="squilla-child", daemon=True).start()

    async def _read(self, system: str) -> None:
        try:
            async with self.connect_unmended(_Silent()) as connection:
                request = Request(system, [Message("user", "<kernel>")], ())
                await connection.reply(request, lambda text, *, reasoning=False: None)
        except Exception:  # the first question meets the same trouble, and reports it
            logging.getLogger("squilla_nb").debug("The embedded model could not read ahead.", exc_info=True)

    @contextlib.asynccontextmanager
    async def connect_unmended(self, notifier: Notifier) -> AsyncIterator[Connection]:
        if missing := self.missing():
            raise ModelError(missing)
        path = await self._weights(notifier)
        is_tiny = self._source is models.TINY
        context, template = self.window or tiny.CONTEXT, tiny.TEMPLATE if is_tiny else None
        async with server.running(path, context, template, notifier) as served:
            # The server closes each connection while it advertises keep-alive.
            headers = {"authorization": f"Bearer {served.token}", "connection": "close"}
            endpoint = http.Endpoint(openai_chat.url_for(served.url, ""), "Restart the kernel.", headers)
            async with http.client_for(served.url) as client:

                async def send(fields: Mapping[str, Any], request: Request, on_text: OnText) -> Reply:
                    reply = await openai_chat.reply(wire.Target(client, endpoint, "", fields), request, on_text)
                    return dataclasses.replace(reply, model=None)  # it reports its file's path

                if is_tiny:
                    yield Connection("local:tiny", functools.partial(tiny.reply, send), tiny.CAVEAT)
                    return
                if facts := await self._inquiry.facts(discovery.ServerProbe(client, endpoint, "")):
                    self.profile.learn(facts.quirks, facts.template)
                yield Connection(self.label, lambda request, on_text: send(self._fields_for(request), request, on_text))

    def _fields_for(self, request: Request) -> Mapping[str, Any]:
        """Return the fields to add. Unlike hosted servers, llama.cpp can hold a bare label or list to its schema."""
        if request.tools or not (schema := portable_schema.for_answer(request.answer_schema)):
            return self._fields
        form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        return {**self._fields, "response_format": form}

    async def _weights(self, notifier: Notifier) -> Path:
        notifier = _Agreeing(notifier) if self.download_is_agreed else notifier
        if isinstance(self._source, Path):
            return self._source
        if isinstance(self._source, hub.File):
            return await self._from_the_hub(self._source.parts(), notifier)
        if not server.is_running(path := self._source.path):
            size = path.stat().st_size if path.exists() else self._source.converted
            memory.check(self.label, memory.needed_for(size), notifier)
        return await models.weights(self._source, notifier)

    async def _from_the_hub(self, parts: list[hub.File], notifier: Notifier) -> Path:
        """Return the first part of a model, which llama.cpp finds the others by. Those that are missing are fetched."""
        first = parts[0]
        missing = [part for part in parts if not part.path.exists()]
        if not missing and server.is_running(first.path):
            return first.path
        download = sum([await hub.size_of(part, notifier) for part in missing])
        kept = sum(part.path.stat().st_size for part in parts if part not in missing)
        memory.check(self.label, memory.needed_for(kept + download), notifier)
        if missing:
            size = hub.size_in_words(download)
            offer = f"{first.repo}/{first.name} is a download of {size}, kept in {hub.cache_folder()}."
            await hub.ask_first(first.name, offer, notifier)
        for part in missing:
            await hub.fetch(part, notifier)
        return first.path


def _source_of(name: str) -> Path | hub.File:
    path = Path(name).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF file. Give a model in llama.cpp's format.")
        return path.resolve()
    parts = name.split("/")
    if len(parts) >= 3 and name.endswith(".gguf") and all(part and part[0] not in ".~" for part in parts):
        return hub.File("/".join(parts[:2]), "/".join(parts[2:]), may_be_gated=True)
    raise UsageError(
        f'There is no file "{name}". Use local, local:small, local:tiny, local:PATH or local:OWNER/REPO/FILE.gguf.'
    )
