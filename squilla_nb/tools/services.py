"""JSON requests to a service that the user configured."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..engine.interfaces import active_call
from ..types.errors import ModelError, ToolError

MAX_ANSWER = 20_000_000  # bytes


async def check_folder_settings(variables: Iterable[str]) -> None:
    """Raise ToolError if a service's key or address comes from a `.env` file that the user doesn't trust."""
    from ..providers import trust

    if (call := active_call()) is None:
        return
    for settings in trust.in_dot_env([Path.cwd()], trust.from_environment(variables)):
        await call.turn.tree.asking.acquire(call.scope)
        try:
            await trust.require(settings, call.turn, "The user can take them out of that file.")
        except ModelError as error:
            raise ToolError(str(error)) from None
        finally:
            call.turn.tree.asking.release()


async def request_json(method: str, url: str, **options: Any) -> tuple[Any, Any]:
    """The response, and its JSON or None. Raises ConnectionError where trying again might help."""
    import httpx

    from ..providers import http

    try:
        async with http.client_for(url, timeout=30) as client, client.stream(method, url, **options) as response:
            body = await http.read_at_most(response.aiter_bytes(), MAX_ANSWER + 1)
    except (ModelError, httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        raise ToolError(f"The service's address or proxy can't be used ({http.cause_of(error)}).") from None
    except httpx.HTTPError as error:
        raise ConnectionError(f"{http.host_of(url)} can't be reached ({type(error).__name__}).") from None
    if len(body) > MAX_ANSWER:
        raise ToolError(f"The service's answer is over the limit of {MAX_ANSWER // 10**6} MB. Ask for less.")
    try:
        return response, json.loads(body)
    except (ValueError, RecursionError):
        return response, None
