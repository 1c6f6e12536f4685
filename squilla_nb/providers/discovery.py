"""Asks a Chat Completions server about its model: the window, and what the chat template leaves out."""

import asyncio
import contextlib
import json
import math
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from . import http
from .quirks.profile import Quirk

TIMEOUT = 3.0  # seconds for each question
FRESH_FOR = 2.0  # seconds, so that a map's workers and a turn's sub-agents don't each ask
PAUSE_AFTER_TIMEOUT = 300.0  # seconds, so that a server that never answers doesn't delay every turn
_MAX_ANSWER = 16_000_000  # bytes
_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_window", "context_length")


@dataclass(frozen=True)
class Facts:
    window: int | None = None  # tokens
    template: str = ""
    quirks: frozenset[Quirk] = frozenset()
    advice: str = ""  # on how to widen the window


@dataclass(frozen=True)
class ServerProbe:
    """Asks one server about its model. Every answer is optional, so a missing or malformed one is ignored."""

    client: httpx.AsyncClient
    endpoint: http.Endpoint
    model: str

    async def facts(self, *, is_ollama: bool = False) -> Facts | None:
        """Return what the server reports, or None if it is not ready to say. Raises TimeoutError."""
        try:
            if is_ollama:
                return await self._from_ollama()
            entry = self._entry_in(await self._ask("/models", versioned=True))
            if entry.get("owned_by") == "llamacpp":
                return await self._from_llama_cpp()
            if entry.get("owned_by") == "library":
                return await self._from_ollama()
            if entry.get("owned_by") == "organization_owner":  # LM Studio, which reports only a loaded model's
                window = _window_in(self._entry_in(await self._ask("/api/v0/models")))
                return Facts(window, advice="Load the model with a longer context.") if window else None
            return Facts(_window_in(entry))
        except (AttributeError, LookupError, TypeError, ValueError):
            return Facts()
        except httpx.HTTPError:
            return None

    async def _from_llama_cpp(self) -> Facts:
        properties = await self._ask("/props")
        can = properties.get("chat_template_caps") or {}
        lacks = {Quirk.NO_TOOLS: "supports_tools", Quirk.DROPS_CALLS: "supports_tool_calls"}
        quirks = [quirk for quirk, capability in lacks.items() if can.get(capability) is False]
        return Facts(
            _count((properties.get("default_generation_settings") or {}).get("n_ctx")),
            str(properties.get("chat_template") or ""),
            frozenset(quirks[:1]),  # without tools, calls go as text anyway
            "Start the server with a larger --ctx-size.",
        )

    async def _from_ollama(self) -> Facts | None:
        """Ask Ollama for the window. It reports one only for a loaded model, so we load it with an empty request."""
        if not (window := await self._loaded_in_ollama()):
            await self._ask("/api/generate", body={"model": self.model, "stream": False})
            window = await self._loaded_in_ollama()
        return Facts(window, advice="Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH.") if window else None

    async def _loaded_in_ollama(self) -> int | None:
        names = (self.model.casefold(), f"{self.model.casefold()}:latest")
        loaded = (await self._ask("/api/ps")).get("models") or ()
        ours = (entry for entry in loaded if str(entry.get("name") or entry.get("model")).casefold() in names)
        return _window_in(next(ours, {}))

    def _entry_in(self, listing: Any) -> Any:
        """Return our model's entry. A server with one model answers to any name."""
        entries = listing.get("data") or []
        ours = (entry for entry in entries if entry.get("id") in (self.model, f"{self.model}:latest"))
        return next(ours, entries[0] if len(entries) == 1 else {})

    async def _ask(self, path: str, *, versioned: bool = False, body: Any = None) -> Any:
        parts = urlsplit(self.endpoint.url)
        base = parts.path.removesuffix("/chat/completions")
        url = parts._replace(path=(base if versioned else base.removesuffix("/v1")) + path).geturl()
        async with (
            asyncio.timeout(None if body else TIMEOUT),  # loading takes as long as the first reply would
            self.client.stream("POST" if body else "GET", url, json=body, headers=self.endpoint.headers) as response,
        ):
            answer = await http.read_at_most(response.aiter_bytes(), _MAX_ANSWER)
        if response.status_code == 503:  # llama.cpp, while it loads
            response.raise_for_status()
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(answer) if response.is_success else {}
        return {}


class Inquiry:
    """Decides when to query a server. One that has reported anything is asked each turn, as it may have restarted."""

    def __init__(self, *, is_ollama: bool) -> None:
        self._is_ollama = is_ollama
        self._next_time = 0.0

    async def facts(self, server: ServerProbe) -> Facts | None:
        """Return what the server reports now, or None if there is nothing new."""
        if time.monotonic() < self._next_time:
            return None
        try:
            facts = await server.facts(is_ollama=self._is_ollama)
        except TimeoutError:
            self._next_time = time.monotonic() + PAUSE_AFTER_TIMEOUT
            return None
        self._next_time = math.inf if facts == Facts() else time.monotonic() + FRESH_FOR
        return facts


def _count(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def _window_in(entry: Any) -> int | None:
    return next(filter(None, (_count(entry.get(name)) for name in _WINDOW_FIELDS)), None)
