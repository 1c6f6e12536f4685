"""Requests to addresses that a model chose: approved host by host, and bounded in size and time."""

import asyncio
import contextlib
import ipaddress
import socket
import urllib.request
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import IO

import httpx

from ...providers import http
from ...runtime.context import own_call
from ...runtime.executors.thread import off_loop
from ...text import one_line
from ...types.errors import ModelError, ToolError, UsageError
from ...types.tool import Preview

MAX_REDIRECTS = 10
_HEADERS = {"user-agent": "squilla-nb", "accept-encoding": "gzip, deflate"}
_NOT_CREDENTIALS = ("accept", "accept-encoding", "accept-language", "content-type", "range", "user-agent")
_BLOCK = 1 << 20


def parsed(url: str | httpx.URL) -> httpx.URL:
    try:
        address = httpx.URL(url.strip() if isinstance(url, str) else url)
        if address.scheme in ("http", "https") and address.host and (address.port or 1) < 65_536:
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise ToolError(f"{one_line(str(url), 100)} is not a web address. Give one that starts with https:// or http://.")


def host_of(url: str | httpx.URL) -> str:
    """Return the host in ASCII, which exposes look-alike letters, with its port unless that is the default."""
    return parsed(url).netloc.decode("ascii")


@dataclass(frozen=True)
class Download:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    charset: str | None
    size: int

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()


class Downloader:
    """Downloads URLs, asking before a redirect to a new host or a private address. It remembers the approvals."""

    def __init__(self) -> None:
        self.approved: set[str] = set()
        self._approved_private: set[str] = set()

    async def download(
        self,
        url: str,
        sink: IO[bytes],
        *,
        limit: int,
        seconds: float,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        is_given: bool = False,
    ) -> Download:
        """Write the body to `sink`. The first host must have been approved with the call.

        `is_given` means that the request holds nothing that the model wrote, so it may go on to any approved host.
        """
        try:
            sent = _HEADERS | http.checked_headers(headers or {})
        except UsageError as error:
            raise ToolError(str(error)) from None
        address = parsed(url)
        trusted = {host_of(address)}
        for _ in range(MAX_REDIRECTS + 1):
            pinned = await self._address_of(address)
            async with _response(method, address, pinned, sent, body, seconds) as response:
                if not response.has_redirect_location:
                    size = await _copy(response, sink, limit)
                    return Download(address, response.status_code, response.headers, response.charset_encoding, size)
            try:
                target = parsed(address.join(response.headers["location"]))
            except httpx.InvalidURL:
                raise ToolError(f"{host_of(address)} redirects to something that is not a web address.") from None
            if response.status_code in (301, 302, 303) and method != "HEAD":
                method, body = "GET", None
            if host_of(target) != host_of(address) or (address.scheme, target.scheme) == ("https", "http"):
                sent = {name: value for name, value in sent.items() if name in _NOT_CREDENTIALS}
            # Approval to read from a host is not approval to send it what the model wrote for another.
            if (host := host_of(target)) not in trusted and (host not in self.approved or not is_given):
                question = f"{host_of(address)} redirects to another host:\n{method} {target}"
                if await own_call().approve(Preview(question), "redirects", url=str(target)):
                    self.approved.add(host)
                trusted.add(host)
            address = target
        raise ToolError(f"There were over {MAX_REDIRECTS} redirects, the last to {one_line(str(address), 200)}.")

    async def _address_of(self, url: httpx.URL) -> list[str]:
        """Resolve the host once, so DNS can't swap it later, and ask if it is private. Empty if a proxy connects."""
        name, call = url.raw_host.decode("ascii"), own_call()
        with contextlib.suppress(ValueError):
            ipaddress.ip_address(name)  # the user has seen this very address
            return [] if _goes_by_proxy(url) else [name]
        try:
            found = await off_loop(lambda: socket.getaddrinfo(name, None, type=socket.SOCK_STREAM), call.scope)
        except (OSError, UnicodeError):
            if _goes_by_proxy(url):
                return []
            raise ToolError(f"No host is named {name}. Check the address.") from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        if (private := [item for item in addresses if _is_private(item)]) and host_of(
            url
        ) not in self._approved_private:
            question = f"{name} is a private address, {', '.join(private)}, on this machine or its network:\n{url}"
            if await call.approve(Preview(question), "private addresses", url=str(url)):
                self._approved_private.add(host_of(url))
        return [] if _goes_by_proxy(url) else addresses


def _is_private(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    return not (getattr(address, "ipv4_mapped", None) or address).is_global


def _goes_by_proxy(url: httpx.URL) -> bool:
    proxies = urllib.request.getproxies()
    named = url.scheme in proxies or "all" in proxies
    return named and not http.is_loopback(str(url)) and not urllib.request.proxy_bypass(url.netloc.decode("ascii"))


@contextlib.asynccontextmanager
async def _response(
    method: str, url: httpx.URL, pinned: list[str], headers: dict[str, str], body: bytes | None, seconds: float
) -> AsyncIterator[httpx.Response]:
    """Send one request and yield its streaming response. Each gets a new client, so no cookie follows a redirect."""
    host = host_of(url)
    options = {"sni_hostname": url.raw_host.decode("ascii")} if pinned else {}
    try:
        async with asyncio.timeout(seconds), http.client_for(str(url), direct=bool(pinned)) as client:
            targets = [url.copy_with(host=address) for address in pinned] or [url]
            for target in targets:
                request = client.build_request(
                    method, target, headers=headers | {"host": host}, content=body, extensions=options
                )
                try:
                    response = await client.send(request, stream=True)
                    break
                except (httpx.ConnectError, httpx.ConnectTimeout):
                    if target is targets[-1]:
                        raise
            async with contextlib.aclosing(response):
                yield response
    except TimeoutError:
        raise ToolError(f"{host} did not finish within {seconds:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ModelError, zlib.error) as error:
        raise ToolError(f"The request to {host} failed ({http.cause_of(error)}).") from None


async def _copy(response: httpx.Response, sink: IO[bytes], limit: int) -> int:
    """Copy the body to `sink` and return its size. It is inflated in blocks, as a small one can hold gigabytes."""
    too_large = ToolError(f"The reply is over the limit of {limit // 10**6} MB. Download it with code or a command.")
    encoding, declared = (
        response.headers.get("content-encoding", "identity").lower(),
        response.headers.get("content-length", ""),
    )
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise ToolError(f"The reply is compressed with {one_line(encoding, 40)}, which we can't read.")
    if declared.isdigit() and int(declared) > limit and response.request.method != "HEAD":
        raise too_large
    inflater, size, received = None, 0, 0
    async for chunk in response.aiter_raw():
        if (received := received + len(chunk)) > limit:
            raise too_large
        if encoding != "identity" and inflater is None and chunk:
            wrapped = encoding != "deflate" or chunk[0] & 0x0F == 8
            inflater = zlib.decompressobj(32 + zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
        while True:
            block = inflater.decompress(chunk, _BLOCK) if inflater else chunk
            if (size := size + sink.write(block)) > limit:
                raise too_large
            if not inflater or len(block) < _BLOCK:
                break
            chunk = inflater.unconsumed_tail
            await asyncio.sleep(0)
    return size
