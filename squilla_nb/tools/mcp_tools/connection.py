"""One connection to an MCP server. A task of its own holds it open, on our loop, so it outlasts cells and turns."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from ...providers import http
from ...runtime.executors.piped import PipedChild
from ...runtime.results import summary
from ...runtime.scopes import Latch, first
from ...text import one_line
from . import stdio
from .config import Address


class McpConnection:
    """A connection, to be created on our loop. `settled` is set once it is ready or has failed, `ended` once over."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.client: Any = None
        self.listing: list[Any] | None = None
        self.instructions = ""
        self.problem: str | None = None
        self.timed_out = False
        self.session_expired = False  # the server has forgotten our session, and so ran nothing more
        self.settled, self.ended, self.closing = Latch(), Latch(), Latch()
        self._address, self._timeout = address, timeout
        self._child: PipedChild | None = None
        self._tools_changed = asyncio.Event()
        self._task = asyncio.create_task(self._keep_open())

    def close(self) -> None:
        self.closing.set()
        if not self.settled.is_set:
            self._task.cancel()

    def last_words(self) -> str:
        """The last line that the server wrote to its standard error."""
        said = self._child and self._child.last_words()
        return f" It said: {one_line(said, 200)}" if said else ""

    async def _keep_open(self) -> None:
        import mcp

        try:
            client = mcp.Client(
                self._transport(),
                message_handler=self._on_message,
                mode="legacy" if self._address.old_handshake else "auto",
                validate_tool_results=False,  # the model can use a result that misses its schema
            )
            async with asyncio.timeout(self._timeout) as startup, client as self.client:
                self.instructions = self.client.instructions or ""
                await self._list_tools()
                startup.reschedule(None)
                async with asyncio.TaskGroup() as group:
                    followers = [group.create_task(self._subscribe()), group.create_task(self._follow_changes())]
                    self.settled.set()
                    await first(self.closing)
                    for task in followers:
                        task.cancel()
        except TimeoutError:
            self.timed_out = True
            self.problem = f"it did not answer within {self._timeout:g} s.{self.last_words()}"
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.problem = f"{one_line(summary(error), 200).rstrip('.')}.{self.last_words()}"
        finally:
            self.problem = self.problem or "it was closed."
            self.ended.set()
            self.settled.set()

    async def _list_tools(self) -> None:
        listing, cursor = [], None
        while True:
            page = await self.client.list_tools(cursor=cursor, cache_mode="refresh")
            listing += page.tools
            if not (cursor := page.next_cursor):
                break
        self.listing = listing

    async def _on_message(self, message: Any) -> None:
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            self._tools_changed.set()

    async def _subscribe(self) -> None:
        """Ask to be told of changed tools. An older server refuses this, and tells us unasked."""
        with contextlib.suppress(Exception):
            async with self.client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._tools_changed.set()

    async def _follow_changes(self) -> None:
        while await self._tools_changed.wait():
            self._tools_changed.clear()
            with contextlib.suppress(Exception):  # the next call will report what is wrong with the server
                await self._list_tools()

    async def _on_response(self, response: Any) -> None:
        if response.status_code == 404 and response.request.method == "POST":
            self.session_expired |= "mcp-session-id" in response.request.headers

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        async with self._over_http() if self._address.url else self._over_stdio() as streams:
            yield streams

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        url, headers = self._address.url or "", dict(self._address.headers)

        def client(*_: Any, **__: Any) -> Any:
            timeout = httpx2.Timeout(None, connect=http.CONNECT_TIMEOUT)
            hooks: dict[str, list[Any]] = {"request": [http.unlogged], "response": [self._on_response]}
            direct = http.is_loopback(url)
            return httpx2.AsyncClient(
                headers=headers, timeout=timeout, trust_env=not direct, event_hooks=hooks, verify=http.certificates()
            )

        if self._address.old_sse:
            async with sse_client(url, httpx_client_factory=client) as streams:
                yield streams
        else:
            async with client() as opened, streamable_http_client(url, http_client=opened) as streams:
                yield streams

    @contextlib.asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        self._child = stdio.start(self._address)
        async with stdio.streams_of(self._child) as streams:
            yield streams
