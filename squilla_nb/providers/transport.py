"""An httpx transport for direct connections to a model, on asyncio's sockets and llhttp's parser.

httpx's own spends about 2 ms on a request and 30 µs on each chunk, which is more than all the rest of a turn's work.
Here the chunks that arrive together are handed on as one.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable
from typing import cast

import httptools
import httpx

_KEEP_ALIVE = 5.0  # seconds for which an idle connection is trusted
_MAX_HEAD = 100_000  # bytes
_MAX_UNREAD = 1_000_000  # bytes, after which the server must wait for us


class _Exchange:
    """One response, as the parser reports it."""

    def __init__(self) -> None:
        self.headers: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []
        self.on_body = self.body.append
        self.status = self.received = self.unread = 0
        self.complete = self.reusable = False
        self.parser = httptools.HttpResponseParser(self)
        self.parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # a danger only to servers and proxies

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) < 200:  # the real response follows
            self.headers.clear()
        else:
            self.status = status

    def on_message_complete(self) -> None:
        if self.status:
            self.complete, self.reusable = True, self.parser.should_keep_alive()

    @property
    def ends_with_connection(self) -> bool:
        framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
        return bool(self.status) and not framed


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.exchange = _Exchange()
        self.fault: httpx.TransportError | None = None
        self.idle_since = 0.0
        self._news = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        exchange = self.exchange
        if exchange.complete:
            return self._fail(httpx.RemoteProtocolError("the server spoke unasked"))
        exchange.received, exchange.unread = exchange.received + len(data), exchange.unread + len(data)
        try:
            exchange.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            return self._fail(httpx.RemoteProtocolError(f"it is not valid HTTP: {error}"))
        if not exchange.status and exchange.received > _MAX_HEAD:
            return self._fail(httpx.RemoteProtocolError("its headers have no end"))
        if exchange.unread > _MAX_UNREAD:
            self.socket.pause_reading()
        self._news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.exchange.complete |= error is None and self.fault is None and self.exchange.ends_with_connection
        self._fail(httpx.ReadError(str(error or "the server closed the connection")))

    def _fail(self, fault: httpx.TransportError) -> None:
        self.fault = self.fault or fault
        self.socket.abort()
        self._news.set()

    async def news(self) -> None:
        """Wait for more of the response."""
        if self.fault:
            raise self.fault
        self.exchange.unread = 0
        self.socket.resume_reading()
        self._news.clear()
        await self._news.wait()


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: _Connection, release: Callable[[], None]) -> None:
        self._connection, self._exchange, self._release = connection, connection.exchange, release

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        while exchange.body or not exchange.complete:
            if exchange.body:
                data = b"".join(exchange.body)
                exchange.body.clear()
                yield data
            else:
                await self._connection.news()

    async def aclose(self) -> None:
        self._release()


class Direct(httpx.AsyncBaseTransport):
    """HTTP/1.1 to one server, whose address all requests must share."""

    def __init__(self, tls: ssl.SSLContext | None, connect_timeout: float) -> None:
        self._tls, self._connect_timeout = tls, connect_timeout
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += [b"%s: %s" % header for header in request.headers.raw]
        if any(b"\r" in line or b"\n" in line for line in lines):
            raise httpx.LocalProtocolError("a header holds a line break")
        connection = self._reusable() or await self._connect(request.url)
        connection.exchange = exchange = _Exchange()
        closes = request.headers.get("connection") == "close"

        def release() -> None:
            if (
                exchange.reusable
                and not connection.fault
                and not closes
                and not connection.socket.get_write_buffer_size()
            ):
                connection.socket.resume_reading()
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.socket.abort()

        try:
            head = b"\r\n".join([*lines, b"", b""])
            assert isinstance(request.stream, httpx.AsyncByteStream)
            async for piece in request.stream:
                if not connection.socket.is_closing():  # it may answer and hang up before it has read all
                    connection.socket.write(head + piece if head else piece)
                head = b""
            while not exchange.status:
                await connection.news()
        except BaseException:
            connection.socket.abort()
            raise
        return httpx.Response(exchange.status, headers=exchange.headers, stream=_Body(connection, release))

    def _reusable(self) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.fault and time.monotonic() - connection.idle_since < _KEEP_ALIVE:
                return connection
            connection.socket.abort()
        return None

    async def _connect(self, url: httpx.URL) -> _Connection:
        host, port = url.raw_host.decode("ascii"), url.port or (443 if self._tls else 80)
        race = 0.25 if self._tls else None  # seconds before the next address is tried, should IPv6 be a dead end
        try:
            async with asyncio.timeout(self._connect_timeout):
                loop = asyncio.get_running_loop()
                made = await loop.create_connection(_Connection, host, port, ssl=self._tls, happy_eyeballs_delay=race)
        except TimeoutError:
            raise httpx.ConnectTimeout(f"no answer in {self._connect_timeout:g} s") from None
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError) or "Connect call failed" in str(error)
            raise httpx.ConnectError("it does not accept connections" if refused else str(error)) from None
        return made[1]

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().socket.abort()
        await asyncio.sleep(0)  # the loop closes them in its next step, which it must live to see
