"""The one module that speaks HTTP for models."""

import asyncio
import contextlib
import functools
import ipaddress
import json
import logging
import os
import re
import ssl
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx

from ..text import one_line
from ..types.errors import ModelError, UsageError
from ..types.limits import reply_too_large
from . import faults
from .sse import MAX_EVENT, EventParser

CONNECT_TIMEOUT = 20.0  # seconds; once connected, inactivity_timeout applies instead
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_MAX_ERROR_BODY = 64_000
_read_json = json.JSONDecoder().raw_decode
_HEADERS = {"content-type": "application/json", "accept": "text/event-stream"}


def checked_url(base_url: str) -> str:
    url = str(base_url).strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(httpx.URL(url).host) and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid or re.search(r"\s", url):
        raise UsageError("The base URL must be a full address, such as http://localhost:8080/v1.")
    return url


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Validate headers, and return them with lower-case names. An error never quotes a value, which may be a key."""
    if not isinstance(headers, Mapping):
        raise UsageError('Headers must be a dict, as in {"X-Team": "lab"}.')
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", str(name), re.ASCII):
            raise UsageError(f"{name!r:.40} can't be a header's name.")
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise UsageError(f"The header {name} must be one line of ASCII text.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def host_of(url: str) -> str:
    """The host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def join(base_url: str, path: str) -> str:
    """Add a path, unless the user gave it already, and keep the query."""
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path).geturl()


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


@functools.lru_cache(maxsize=4)
def _tls(file: str | None, folder: str | None, of_requests: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context(cafile=file, capath=folder)
    import certifi
    import truststore

    # On Linux, truststore would read the system's certificates again for each connection.
    context = (
        ssl.create_default_context() if sys.platform == "linux" else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    context.load_verify_locations(certifi.where())
    if of_requests and os.path.isdir(of_requests):
        context.load_verify_locations(capath=of_requests)
    elif of_requests:
        context.load_verify_locations(of_requests)
    return context


def certificates() -> ssl.SSLContext:
    """Return whom to trust: SSL_CERT_FILE and SSL_CERT_DIR, or else the system, certifi and REQUESTS_CA_BUNDLE."""
    return _tls(*(os.environ.get(name) or None for name in CERTIFICATE_VARIABLES))


@contextlib.contextmanager
def _settings_checked() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise ModelError(
            f"The proxy or certificate settings can't be used ({cause_of(error)}). "
            "Check HTTPS_PROXY and SSL_CERT_FILE, and REQUESTS_CA_BUNDLE."
        ) from None


_our_tasks: weakref.WeakSet[Any] = weakref.WeakSet()


async def unlogged(_: object) -> None:
    """A client's request hook, which keeps this task's requests out of the user's log. Their own are still logged."""
    _our_tasks.add(asyncio.current_task())
    for name in ("httpx", "httpx2", "mcp.client.streamable_http"):
        logging.getLogger(name).addFilter(_is_not_ours)


def _is_not_ours(_: logging.LogRecord) -> bool:
    try:
        return asyncio.current_task() not in _our_tasks
    except RuntimeError:  # no loop is running
        return True


def client_for(url: str, *, direct: bool = False, **options: Any) -> httpx.AsyncClient:
    """Return a client that honours the proxy and CA variables. It uses no proxy for loopback, or with `direct`."""
    direct = direct or is_loopback(url)
    with _settings_checked():
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if direct and url.startswith("http:") else certificates()
        options.setdefault("timeout", httpx.Timeout(None, connect=CONNECT_TIMEOUT))
        return httpx.AsyncClient(verify=tls, trust_env=not direct, event_hooks={"request": [unlogged]}, **options)


def cause_of(error: BaseException) -> str:
    text = re.sub(r"//[^/\s]*@", "//", str(error))  # a proxy's address may hold its password
    return one_line(text, 160).rstrip(".") or type(error).__name__


@dataclass(frozen=True)
class Endpoint:
    """Where a model's requests go."""

    url: str
    key_advice: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)

    @functools.cached_property
    def parsed_url(self) -> httpx.URL:
        return httpx.URL(self.url)

    def fault(self, status: int | None, error: dict[str, Any], headers: Mapping[str, str]) -> ModelError:
        for secret in self.secrets:  # servers quote the key that they refuse
            if len(secret) >= 8:
                error = {**error, "message": str(error.get("message") or "").replace(secret, "[masked:key]")}
        return faults.fault(host_of(self.url), status, error, headers, self.key_advice)


def broken(endpoint: Endpoint, how: str) -> ModelError:
    return ModelError(f"The reply from {host_of(endpoint.url)} broke off ({how}). Try again.", retryable=True)


async def stream(
    client: httpx.AsyncClient,
    endpoint: Endpoint,
    body: bytes,
    on_event: Callable[[dict[str, Any]], bool | None],
) -> bool:
    """POST, and pass each event's JSON to `on_event`. Returns whether that, or a [DONE] event, ended the stream."""
    headers = {**_HEADERS, **endpoint.headers}
    request = client.build_request("POST", endpoint.parsed_url, headers=headers, content=body)
    try:
        async with (
            contextlib.aclosing(await client.send(request, stream=True)) as response,
            contextlib.aclosing(response.aiter_bytes()) as chunks,  # type: ignore[type-var]
        ):
            kind = response.headers.get("content-type", "")
            if not response.is_success or "html" in kind:
                error = faults.read_error(await read_at_most(chunks, _MAX_ERROR_BODY))
                raise endpoint.fault(response.status_code, error, response.headers)

            def deliver(events: list[bytes]) -> bool:
                return any(data == b"[DONE]" or (data and on_event(_parsed(endpoint, data))) for data in events)

            if "application/json" in kind:  # a server that doesn't stream
                whole = await read_at_most(chunks, MAX_EVENT + 1)
                if len(whole) > MAX_EVENT:
                    raise reply_too_large(f"{MAX_EVENT // 10**6} MB")
                deliver([whole])
                return False
            parser = EventParser()
            async for chunk in chunks:
                if deliver(parser.feed(chunk)):
                    with contextlib.suppress(TimeoutError, httpx.HTTPError):
                        async with asyncio.timeout(0.1):  # read to the end, so that the connection can be reused
                            await read_at_most(chunks, _MAX_ERROR_BODY)
                    return True
            return deliver(parser.finish())
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        host, untrusted = host_of(endpoint.url), "CERTIFICATE_VERIFY_FAILED" in str(error)
        advice = "Point SSL_CERT_FILE at its CA." if untrusted else "Check the base URL, and that the server is up."
        raise ModelError(f"Can't connect to {host} ({cause_of(error)}). {advice}", retryable=not untrusted) from None
    except httpx.HTTPError as error:
        raise broken(endpoint, cause_of(error)) from None


async def read_at_most(chunks: AsyncIterator[bytes], limit: int) -> bytes:
    """Return the start of a body, and leave the rest unread."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) >= limit:
            break
    return bytes(body[:limit])


def _parsed(endpoint: Endpoint, data: bytes) -> dict[str, Any]:
    try:
        event, end = _read_json(text := data.decode("utf-8", "replace").strip())
        if end < len(text):
            raise ValueError
    except (ValueError, RecursionError):
        raise broken(endpoint, "an event was not JSON") from None
    if not isinstance(event, dict):
        raise broken(endpoint, "an event was not a JSON object")
    if event.get("error") or event.get("object") == "error":
        raise endpoint.fault(None, faults.error_in(event), {})
    return event
