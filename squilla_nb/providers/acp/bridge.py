"""The MCP server on loopback through which an agent calls our tools. It lives on the loop of the agent's program."""

import asyncio
import contextlib
import itertools
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from ...types.messages import Result
from ...types.tool import Tool
from . import mcp_json
from .own_calls import SERVER

PROGRESS_EVERY = 10.0  # seconds. Some agents give up on a call that is silent for a minute

OnCall = Callable[[str, dict[str, Any]], Awaitable[Result]]


class Bridge:
    """Serves one list of tools at a time, to whoever has the token that was made for that list."""

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._tools: list[types.Tool] = []
        self._authorization = b""
        self._port = 0
        self.is_unused = False  # tools are on offer, and nobody has asked for them
        self._server = Server(SERVER, on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        self._app = self._server.streamable_http_app(session_idle_timeout=None)

    def offer(self, tools: Sequence[Tool], token: str) -> dict[str, Any]:
        """Serve these tools from now on, and return the server's entry for `session/new`."""
        self._tools = [types.Tool.model_validate(mcp_json.listed(tool)) for tool in tools]
        self._authorization = f"Bearer {token}".encode()
        self.is_unused = bool(tools)
        header = {"name": "Authorization", "value": self._authorization.decode()}
        return {"type": "http", "name": SERVER, "url": f"http://127.0.0.1:{self._port}/mcp", "headers": [header]}

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        # asyncio turns off Nagle's delay only on sockets that name their protocol.
        with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
            listener.bind(("127.0.0.1", 0))
            listener.listen()
            self._port = listener.getsockname()[1]
            options: dict[str, Any] = {"interface": "asgi3", "lifespan": "off", "ws": "none", "proxy_headers": False}
            web = uvicorn.Server(uvicorn.Config(self._guarded, log_config=None, access_log=False, **options))
            async with self._server.session_manager.run():
                served = asyncio.create_task(web.serve([listener]))
                try:
                    yield
                finally:
                    web.should_exit = web.force_exit = True
                    for connection in list(web.server_state.connections):
                        connection.transport.abort()
                    await served

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        given = headers.get("authorization", "").encode("latin-1")
        if "origin" in headers:  # only browsers send one, and a page on localhost is no more welcome than another
            await PlainTextResponse("Web pages may not call these tools.", 403)(scope, receive, send)
        elif not self._authorization or not secrets.compare_digest(given, self._authorization):
            await PlainTextResponse("The token is missing or out of date.", 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        self.is_unused = False
        return types.ListToolsResult(tools=self._tools)

    async def _call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        self.is_unused = False
        answer = asyncio.ensure_future(self._on_call(params.name, params.arguments or {}))
        try:
            for beat in itertools.count(1):
                if (await asyncio.wait([answer], timeout=PROGRESS_EVERY))[0]:
                    break
                await context.session.report_progress(beat)
        finally:
            answer.cancel()
        return types.CallToolResult.model_validate(mcp_json.answer(answer.result()))
