"""A model behind HTTP: a preset, a protocol and a key."""

import collections
import contextlib
import dataclasses
import functools
import importlib
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx

from ..features.secrets import looks_secret
from ..types.errors import ModelError, UsageError
from ..types.messages import Usage
from ..types.model import Ask, Connection, Notifier, OnText, Reply, Request
from . import anthropic, discovery, http, keys, prices, routes, sign_in, trust, vendor_settings, wire
from .presets import PRESETS
from .quirks import ServedModel
from .quirks.forms import form_for
from .quirks.profile import Profile
from .routes import Route

ApiKey = str | Callable[[], Any] | None
_OWN_KEY = "SQUILLA_API_KEY"
_ROUTING_VARIABLES = (
    *("SQUILLA_MODEL", "SQUILLA_BASE_URL", *http.CERTIFICATE_VARIABLES),
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy"),
)
_FUNCTION = "the api_key function"
_FELL_BACK = "This model is served only over Chat Completions here, so that is used."


class HostedModel(ServedModel):
    def __init__(
        self,
        provider: str,
        name: str,
        base_url: str | None,
        api_key: ApiKey,
        headers: Mapping[str, str],
        body: Mapping[str, Any],
    ) -> None:
        self._provider = provider
        self._preset = preset = PRESETS[provider]
        self._name = self.label = name or preset.default_model or ""
        self._variables, self._priced_as, self._needs_key = preset.key_variables, preset.priced_as, False
        self._headers, self._body = http.checked_headers(headers), _checked_body(body)
        self._inquiry: discovery.Inquiry | None = None
        self.batch_service = provider if provider in ("anthropic", "openai", "gemini") else None
        self.access = f"through the {provider} API"
        self._locate(provider, base_url)
        if not self.label:
            raise UsageError(f'Name the model, as in "{provider}:NAME".')
        if not (api_key is None or isinstance(api_key, str) or callable(api_key)):
            raise UsageError(f"api_key must be text, or a function that returns it, not {type(api_key).__name__}.")

        self._folders = [Path.cwd()]
        self._key_function = api_key if callable(api_key) else None
        self._given_key = None if callable(api_key) else keys.checked(api_key, "api_key", "api_key")
        self._refused: list[keys.Key | None] = []
        self._has_named_its_key = False
        self._lacks_a_workspace = False
        self._proven: Route | None = None
        self.fetched_keys: collections.deque[str] = collections.deque(maxlen=8)
        if provider == "openrouter" and name.startswith("anthropic/"):  # other models cache by default
            self._body.setdefault("cache_control", {"type": "ephemeral"})
        self.profile = Profile(set(preset.quirks), told=set(preset.quirks), form=form_for(self._name))
        if provider == "anthropic" or "claude" in self._name.lower():
            self.profile.argument_name = anthropic.ARGUMENT_NAME

    def _locate(self, provider: str, base_url: str | None) -> None:
        """Work out the server's address, and from it whether the vendor's key and prices apply."""
        preset, usual = self._preset, self._preset.base_url
        if preset.url_variable and (configured := os.environ.get(preset.url_variable, "").strip()):
            if provider == "ollama":
                configured = vendor_settings.ollama_address(configured)
            usual = http.join(http.checked_url(configured), preset.url_suffix)
        url = http.checked_url(base_url or usual)
        self._routes: Sequence[Route] = [Route(preset.protocol, url, preset.key_header)]
        is_vendor = http.host_of(url) == http.host_of(preset.base_url)
        if not is_vendor or http.is_loopback(url):
            self.access = f"through a server with the {provider} API"
        self._needs_key = not http.is_loopback(preset.base_url) and (is_vendor or not base_url)
        if provider == "openai-chat" and not is_vendor:
            # "openai-chat" names a protocol, not a vendor, so OpenAI's key and prices are not this server's.
            self._variables = self._variables if url.rstrip("/") == usual.rstrip("/") else (_OWN_KEY,)
            self._needs_key, self._priced_as, self.label = False, None, self._name or http.host_of(url)
        if self._priced_as is None:  # the user's own server
            self._inquiry = discovery.Inquiry(is_ollama=provider == "ollama")

    @property
    def request_fields(self) -> Mapping[str, Any]:
        return self._body

    def routes(self) -> Sequence[Route]:
        """Return the ways to reach the model, the likeliest first."""
        return self._routes

    def look_for_keys_in(self, folder: Path) -> None:
        self._folders.append(folder)

    def key(self) -> keys.Key | None:
        """Return the key that lasts, if there is one."""
        if self._given_key or self._key_function:
            return self._given_key
        return keys.find(self._variables, self._places())

    def _places(self) -> list[Path]:
        """Return the folders whose `.env` is read."""
        return list(dict.fromkeys([Path.cwd(), *self._folders]))

    async def check_folder_settings(self, notifier: Notifier) -> None:
        """Raise ModelError if the key or the address comes from a `.env` file that the user doesn't trust."""
        key = self.key()
        in_use = trust.from_environment([*self._preset.setting_variables, *_ROUTING_VARIABLES])
        if key and key not in (self._given_key, keys.typed.get(key.variable)):
            in_use[key.variable] = key.value
        advice = 'Take them out of that file, or enter a key of your own with "%squilla model PROVIDER".'
        for settings in trust.in_dot_env(self._places(), in_use):
            try:
                await trust.require(settings, notifier, advice)
            except ModelError:
                self._refused.append(key)
                raise
        self._say_if_passed_over(key, notifier)

    def _say_if_passed_over(self, key: keys.Key | None, notifier: Notifier) -> None:
        """Say once that the user's saved key is used in place of a project's."""
        if key is None or key.file != keys.saved_file() or self._has_named_its_key:
            return
        for path in (folder / ".env" for folder in self._places()):
            if keys.values_in(path).get(key.variable) not in (None, "", key.value):
                self._has_named_its_key = True
                notifier.notice(f"Your saved {key.variable} is used, and not the one in {path}.")

    def added_headers(self) -> dict[str, str]:
        """Return the user's headers: those of the vendor's variables, and over them `extra_headers`."""
        if self._provider == "anthropic":
            return vendor_settings.anthropic_headers(self.key()) | self._headers
        if "OPENAI_API_KEY" in self._variables:
            return vendor_settings.openai_headers() | self._headers
        return self._headers

    @property
    def secrets(self) -> list[str]:
        key = self.key()
        hidden = [value.rpartition(" ")[2] for name, value in self.added_headers().items() if looks_secret(name, value)]
        return [*hidden, *([key.value] if key else []), *self.fetched_keys]

    @property
    def key_wanted(self) -> str | None:
        if self._lacks_a_workspace:
            return vendor_settings.WORKSPACE
        return self._variables[0] if self._variables and (self._lacks_a_key() or self.key() in self._refused) else None

    def list_price(self, name: str, usage: Usage) -> float | None:
        return prices.cost(self._priced_as, name, usage, prices.tier_in(self._body)) if self._priced_as else None

    def _lacks_a_key(self) -> bool:
        if not self._needs_key or self._key_function or self.key():
            return False
        return not any(map(vendor_settings.may_sign_in, self.added_headers()))

    def missing(self) -> str | None:
        if self._lacks_a_key():
            names = " or ".join(name for name in self._variables if name.endswith("KEY"))
            return f'No {names} is set. Set it, put it in .env, or run "%squilla model local".'
        return None

    def _sign_in_advice(self) -> str | None:
        """Return what to do when credentials that are fetched for each request are refused, or None if none are."""
        return f"Check what {_FUNCTION} returns." if self._key_function else None

    async def _credentials(self, route: Route, url: str, body: bytes, notifier: Notifier) -> Mapping[str, str]:
        """Return the headers that sign one request in."""
        return _carrying(await self._key_from_function(notifier), route.key_header)

    async def _key_from_function(self, notifier: Notifier) -> str:
        assert self._key_function is not None
        advice = "Make it return the key as text."
        key: str = await sign_in.reported(sign_in.key_from(self._key_function), _FUNCTION, advice, notifier)
        self._remember(key)
        return key

    def _remember(self, key: str) -> None:
        if key not in self.fetched_keys:
            self.fetched_keys.append(key)

    @contextlib.asynccontextmanager
    async def connect_unmended(self, notifier: Notifier) -> AsyncIterator[Connection]:
        if missing := self.missing():
            raise ModelError(missing)
        await self.check_folder_settings(notifier)
        async with http.client_for(self.routes()[0].base_url) as client:
            asks = [(route, await self._ask_over(route, client, notifier)) for route in self.routes()]
            reply = asks[0][1] if len(asks) == 1 else functools.partial(self._over_any, asks, notifier)
            window = prices.window(self._priced_as, self._name) if self._priced_as else None
            yield Connection(self.label, reply, window=window)

    async def _ask_over(self, route: Route, client: httpx.AsyncClient, notifier: Notifier) -> Ask:
        """Return the function that sends a request over this route."""
        protocol = importlib.import_module(f"{__package__}.{route.protocol}")
        url = http.join(route.base_url, route.path) if route.path else protocol.url_for(route.base_url, self._name)
        key, signs_in = self.key(), self._sign_in_advice()
        headers = {
            name: value for name, value in {**getattr(protocol, "HEADERS", {}), **route.headers}.items() if value
        }
        advice = signs_in or f"It wants a key: set {next(iter(self._variables), 'api_key')}."
        if key:
            advice = f"Check the key in {key.source}."
            headers |= _carrying(
                key.value, "Authorization" if key.variable.endswith("AUTH_TOKEN") else route.key_header
            )
        added = self.added_headers()
        endpoint = http.Endpoint(url, advice, headers | added, self.secrets)

        async def signed(body: bytes) -> http.Endpoint:
            fetched = await self._credentials(route, url, body, notifier)
            credentials = {name.lower(): value for name, value in fetched.items()}
            secrets = [*endpoint.secrets, *self.fetched_keys]
            return dataclasses.replace(endpoint, headers=headers | credentials | added, secrets=secrets)

        target = wire.Target(client, endpoint, self._name, {**route.body, **self._body}, signed if signs_in else None)
        if self._inquiry:
            server = discovery.ServerProbe(client, await signed(b"") if signs_in else endpoint, self._name)
            if facts := await self._inquiry.facts(server):
                self.window, self.how_to_widen = facts.window, facts.advice
                self.profile.learn(facts.quirks, facts.template)

        async def reply(request: Request, on_text: OnText) -> Reply:
            over = dataclasses.replace(target, exchange=request.exchange) if request.exchange else target
            try:
                answer: Reply = await protocol.reply(over, request, on_text)
            except ModelError as error:
                if not signs_in and advice in str(error):
                    self._refused.append(key)
                self._lacks_a_workspace = self._provider == "anthropic" and vendor_settings.WORKSPACE in str(error)
                raise
            self._refused.clear()
            self._lacks_a_workspace = False
            return answer

        return reply

    async def _over_any(
        self, asks: Sequence[tuple[Route, Ask]], notifier: Notifier, request: Request, on_text: OnText
    ) -> Reply:
        """Ask over the route that last worked, or else the first. While the server refuses a route, try the next."""
        usual = asks[0][0]
        refusals = []
        for route, ask in sorted(asks, key=lambda pair: pair[0] is not self._proven):
            try:
                reply = await ask(request, on_text)
            except ModelError as error:
                if not routes.is_refused(error):
                    raise
                refusals.append(error)
                continue
            if route is not self._proven and route.protocol == "openai_chat" != usual.protocol:
                notifier.notice(_FELL_BACK)
            self._proven = route
            return reply
        raise refusals[0]


def _carrying(key: str, header: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if header == "Authorization" else {header: key}


def _checked_body(body: Mapping[str, Any]) -> dict[str, Any]:
    try:
        copy: dict[str, Any] = json.loads(json.dumps(dict(body)))
    except (TypeError, ValueError) as error:
        raise UsageError(f"extra_body must be a dict that fits JSON ({error}).") from None
    for name in copy.keys() & {"messages", "input", "contents"}:
        raise UsageError(f'extra_body can\'t hold "{name}", which is the conversation. Remove it.')
    return copy
