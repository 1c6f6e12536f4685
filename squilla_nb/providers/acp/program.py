"""One run of an agent's program. A thread of its own talks to it, so it outlasts turns and their loops."""

import asyncio
import concurrent.futures
import contextlib
import functools
import json
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ... import _private
from ...runtime.executors.children import exit_description
from ...runtime.executors.piped import PipedChild
from ...runtime.results import summary
from ...runtime.scopes import Latch, call_in, first
from ...text import as_on_screen, encodable, one_line, visible
from ...types.errors import ModelError
from ...types.messages import Result
from ...types.tool import Tool
from .command import AgentCommand
from .fields import Json

if TYPE_CHECKING:
    from acp.connection import Connection

    from .bridge import Bridge

STOP_WITHIN = 2.0  # seconds that an agent gets to end a cancelled prompt, before it is killed
NO_TURN = Result("Not run: the user has no question open now.", "skipped")
_LAST_LINES = 12  # of its stderr, in an error


class AgentListener(Protocol):
    """The turn that hears what the agent sends. Its methods are run on its `loop`, in the order of arrival."""

    loop: asyncio.AbstractEventLoop

    def on_update(self, params: Json) -> None: ...

    def on_permission(self, params: Json, choice: concurrent.futures.Future[str | None]) -> None: ...

    def on_call(self, name: str, arguments: Json, answer: concurrent.futures.Future[Result]) -> None: ...


class Pending:
    """A request that was sent. Once `done`, it has a `result` or an `error`, or neither if the program has ended."""

    def __init__(self) -> None:
        self.done = Latch()
        self.result: Json | None = None
        self.error: Json | None = None


class _Pipes(PipedChild):
    """The program's process. A crash takes several lines of its stderr to explain."""

    def last_lines(self) -> str:
        return "\n".join(as_on_screen(self._errors).strip().split("\n")[-_LAST_LINES:])

    async def end(self) -> None:
        """End the program and its descendants. Agents start their commands in process sessions of their own."""
        import psutil

        descendants = []
        if not self.exited.is_set:
            with contextlib.suppress(psutil.Error):
                descendants = psutil.Process(self._tree.process.pid).children(recursive=True)
        await super().end()
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()


class Program:
    """Starts the program at once. Its methods work from any thread. `ended` is set when it can serve no longer."""

    def __init__(self, command: AgentCommand, folder: str) -> None:
        self.command, self.folder = command, folder
        self.listener: AgentListener | None = None
        self.ended = Latch()
        self._problem: str | None = None
        self._tokens: list[str] = []
        self._child: _Pipes | None = None
        self._ready = asyncio.Event()
        self._connection: Connection
        self._bridge: Bridge
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        _private.pin_native_tasks(self._loop)
        threading.Thread(target=self._run_loop, name="squilla-child", daemon=True).start()

    def request(self, method: str, params: Json, tools: Sequence[Tool] | None = None) -> Pending:
        """Send a request. With `tools`, it names our server, which from then on has those and a new token."""
        pending = Pending()
        unsubscribe = self.ended.subscribe(pending.done.set)
        pending.done.subscribe(unsubscribe)

        async def send() -> None:
            import acp

            if tools is not None:
                self._tokens.append(secrets.token_urlsafe(32))
                server = self._bridge.offer(tools, self._tokens[-1])
                params["mcpServers"] = [server] if tools else []
            try:
                result = await self._connection.send_request(method, params)
                pending.result = result if isinstance(result, dict) else {}
            except acp.RequestError as error:
                pending.error = error.to_error_obj()
            pending.done.set()

        self._start(send)
        return pending

    @property
    def is_usable(self) -> bool:
        return self._problem is None

    @property
    def ignores_our_tools(self) -> bool:
        return self._ready.is_set() and self._bridge.is_unused

    def cancel(self, session: str, prompt: Pending) -> None:
        """Cancel a prompt, and kill the program if that has not ended in time."""

        async def send() -> None:
            await self._connection.send_notification("session/cancel", {"sessionId": session})
            await first(prompt.done, timeout=STOP_WITHIN)
            if not prompt.done.is_set:
                self.end()

        self._start(send)

    def end(self, problem: str = "was stopped") -> None:
        """End the program and all that it started. `problem` completes a sentence that starts with its name."""
        if self._problem is None:
            self._problem = problem
            call_in(self._loop, self.ended.set)  # never here: a finalizer may run in the middle of anything

    def failure(self) -> ModelError:
        """Return the error for a turn that the program's end has cut off."""
        said = self._without_tokens(self._child.last_lines()) if self._child else ""
        advice = "It is started again for the next question."
        ending = f" The end of its stderr:\n{visible(said)}" if said else ""
        return ModelError(f"{self.command.title} {self._problem}. {advice}{ending}")

    def _without_tokens(self, text: str) -> str:
        for token in self._tokens:
            text = text.replace(token, "[masked:key]")
        return text

    def _start(self, send: Callable[[], Any]) -> None:
        async def when_ready() -> None:
            await self._ready.wait()
            with contextlib.suppress(ConnectionError):  # it has ended, which `ended` reports
                await send()

        def start() -> None:
            if not self.ended.is_set:
                self._tasks.add(task := self._loop.create_task(when_ready()))
                task.add_done_callback(self._tasks.discard)

        call_in(self._loop, start)

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._run())

    async def _run(self) -> None:
        try:
            self._child = _Pipes(self.command.argv, cwd=self.folder, env=self.command.environment())
            await self._serve(self._child)
        except Exception as error:
            self.end(f"could not be started ({one_line(summary(error), 200)})")
        finally:
            self.end()
            self.ended.set()
            if self._child:
                await self._child.end()

    async def _serve(self, child: _Pipes) -> None:
        from acp.connection import Connection  # these take a second or two, which the program spends starting

        from .bridge import Bridge

        self._bridge = Bridge(self._on_call)
        transport = _Transport(child, self._without_tokens, self.end)
        async with self._bridge.serving(), Connection(self._on_message, transport) as self._connection:
            self._ready.set()
            await first(self.ended)
            await child.end()

    async def _on_message(self, method: str, params: Any, is_notification: bool) -> Json | None:
        import acp

        listener, params = self.listener, params if isinstance(params, dict) else {}
        if method == "session/request_permission":
            choice: concurrent.futures.Future[str | None] = concurrent.futures.Future()
            if listener:
                call_in(listener.loop, functools.partial(listener.on_permission, params, choice))
            option = await asyncio.wrap_future(choice) if listener else None
            return {"outcome": {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}}
        if not is_notification:
            raise acp.RequestError.method_not_found(method)
        if method == "session/update" and listener:
            call_in(listener.loop, functools.partial(listener.on_update, params))
        return None

    async def _on_call(self, name: str, arguments: Json) -> Result:
        if (listener := self.listener) is None:
            return NO_TURN
        answer: concurrent.futures.Future[Result] = concurrent.futures.Future()
        arguments = json.loads(encodable(self._without_tokens(json.dumps(arguments, ensure_ascii=False))))
        call_in(listener.loop, functools.partial(listener.on_call, encodable(name), arguments, answer))
        return await asyncio.wrap_future(answer)


class _Transport:
    """Carries messages as lines of JSON. Any other line ends the program, as the protocol allows none."""

    def __init__(self, child: PipedChild, scrub: Callable[[str], str], on_end: Callable[[str], None]) -> None:
        self._child, self._scrub, self._on_end = child, scrub, on_end

    async def send(self, message: Json) -> None:
        self._child.send(json.dumps(message))

    async def receive(self) -> Json | None:
        while (line := await self._child.receive()) is not None:
            if not (line := self._scrub(line).strip()):
                continue
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                    is_plain = "\\ud" not in line and "\\uD" not in line
                    return message if is_plain else json.loads(encodable(json.dumps(message, ensure_ascii=False)))
            await first(self._child.exited, timeout=0.1)  # its stderr may be about to say why
            self._on_end(f'wrote "{visible(one_line(line, 120))}", which is not in the Agent Client Protocol')
            return None
        self._on_end(f"ended ({exit_description(self._child.returncode)})")
        return None

    async def close(self) -> None:
        pass
