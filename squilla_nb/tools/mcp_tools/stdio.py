"""MCP's stdio transport, over a child process of ours.

The SDK's own can't tell us its child's id, which we need to end the server when the kernel is killed.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from ...runtime.executors.piped import PipedChild
from ...types.errors import ToolError
from .config import Address

_TIME_TO_EXIT = 2  # seconds


def start(address: Address) -> PipedChild:
    from mcp.client.stdio import get_default_environment

    try:
        return PipedChild(address.command, cwd=address.cwd, env=get_default_environment() | dict(address.env))
    except FileNotFoundError as error:
        raise ToolError(f"{error.filename or address} was not found") from None


@contextlib.asynccontextmanager
async def streams_of(child: PipedChild) -> AsyncIterator[tuple[Any, Any]]:
    """Yield the streams of messages from and to the server, and end the server afterwards."""
    import anyio
    from mcp.shared.message import SessionMessage
    from mcp.types import jsonrpc_message_adapter

    to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
    to_server, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            while (line := await child.receive()) is not None:
                with contextlib.suppress(ValueError):  # many servers print a banner or their log here
                    await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))

    async def write() -> None:
        with from_client:
            async for sent in from_client:
                child.send(sent.message.model_dump_json(by_alias=True, exclude_unset=True))

    tasks = [asyncio.create_task(read()), asyncio.create_task(write())]
    try:
        with from_server, to_server:
            yield from_server, to_server
    finally:
        for task in tasks:
            task.cancel()
        await child.close(_TIME_TO_EXIT)
