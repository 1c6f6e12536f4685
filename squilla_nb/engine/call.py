"""One call, from the model's request to its result: validate, approve, run."""

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import time
from collections.abc import Hashable, Mapping

from ..runtime.activity import repeating
from ..runtime.context import CallContext, enter_call
from ..runtime.executors.job import Job, NeverBegan
from ..runtime.output import Output
from ..runtime.results import describe, invoke, invoke_async
from ..runtime.scopes import Stop, Stopped, call_in
from ..text import encodable, one_line, paragraphs
from ..types import events
from ..types.errors import ToolError, suggest
from ..types.messages import Call, CallRequest, Result
from ..types.tool import Tool
from .approval import CallApprovals
from .interfaces import ActiveCall, Proceed, Refused, Rerouted
from .setup import Setup
from .turn_context import TurnContext


class CallRun(ActiveCall):
    """Takes a call through its stages. `record` is set when it has ended."""

    def __init__(
        self, turn: TurnContext, setup: Setup, request: CallRequest, position: int, tools: Mapping[str, Tool]
    ) -> None:
        super().__init__(turn, request, position, tools)
        self._setup = setup
        self.key: Hashable | None = None
        self.started: float | None = None
        self.record: Call | None = None
        self._worker: str | None = None
        self._waits = True  # to start, or to start again after it was rerouted

    def validate(self) -> Tool:
        for check in self._setup.call_checks:
            check(self)
        name, tools = self.request.name, self.tools
        if (tool := tools.get(name)) is None:
            offered = [known for known, item in tools.items() if item not in self._setup.unlisted]
            choices = f"The tools are: {', '.join(offered)}." if offered else "You have no tools; answer in words."
            unknown = f'There is no tool "{one_line(name, 80)}".{suggest(name, offered)} {choices}'
            raise ToolError(paragraphs(self.request.fault, unknown))
        if self.request.fault and self.request.arguments:  # they were read, so JSON is not the trouble
            raise ToolError(self.request.fault)
        if self.request.fault:
            raise ToolError(f"{self.request.fault} Call it again as {tool.signature.usage()}, with one JSON object.")
        self.values = tool.signature.validate(self.request.arguments)
        self.tool = tool
        if router := self._setup.router:
            self.tool = router(self) or tool
        self.key = self.tool.key_of(self.values)
        return self.tool

    def reroute(self, route: Rerouted) -> None:
        self.tool = route.tool
        self._waits = True
        self.emit(events.ToolRerouted(self.request.name, self.request.arguments, route.place))

    @property
    def approvals(self) -> CallApprovals:
        return CallApprovals(self, self._setup.approver)

    async def run(self) -> None:
        self.scope.check()
        assert self.tool is not None
        if queue := self.turn.tree.executors.queue_for(self.tool):
            self.announce_wait(f"waits for {queue}")
        else:
            self._begin()
        step: Proceed = self._execute
        for wrapper in reversed(self._setup.call_wrappers):
            step = functools.partial(wrapper, self, step)
        self.end(await step())

    def _begin(self, worker: str | None = None) -> None:
        """Mark the call as started, and report its worker. A cluster may call this often, and may change the worker."""
        if self._waits and self.record is None:
            is_first = self.started is None
            self._waits = False
            self.started = time.monotonic()
            if is_first:
                self.emit(events.ToolStarted(self.request.name, self.request.arguments, time=self.started))
            else:
                self.announce_wait("")
        if worker and worker != self._worker and self.record is None:
            self._worker = worker
            self.emit(events.ToolPlaced(self.request.name, worker))

    def fail(self, error: BaseException) -> None:
        """End the call with a refusal, a stop or an error that came from outside its tool."""
        if isinstance(error, Refused):
            self.end(error.result)
        elif not isinstance(error, Stopped):
            self.end(Result(describe(error), "error"))
        elif self.started is None:
            self.end(Result(f"Not run: skipped due to user interrupt ({error.stop.message.rstrip('.')}).", "skipped"))
        else:
            self.end(Result(error.stop.message, error.stop.status))

    def end(self, result: Result) -> None:
        request, now, text = self.request, time.monotonic(), encodable(result.text)
        text = paragraphs(text, self.turn.mask(self.remark)) if self.remark else text
        ended = None if self.started is None else now
        text = self.turn.mask(text) if self.started is None else text  # a call that ran was masked by a wrapper
        self.scope.close()
        self.record = Call(
            request.id, request.name, request.arguments, result.status, text, self.started, ended, result.images
        )
        if self.started is None:
            self.emit(events.ToolNotRun(request.name, result.status, text))
        else:
            self.emit(events.ToolFinished(request.name, result.status, text, result.printed, result.displays, time=now))

    async def _execute(self) -> Result:
        tool, turn, loop = self.tool, self.turn, asyncio.get_running_loop()
        assert tool is not None
        output = Output(swallows=self._setup.shows_output)
        context = contextvars.copy_context()
        context.run(enter_call, CallContext(self.request.id, self.scope, output, self.approvals.ask_for_step, self))
        runner, awaits = turn.tree.executors.choose(tool)
        bound = tool.signature.bind(tool.function, self.values)
        work = functools.partial(invoke_async if awaits else invoke, bound, self.rendering.reads_objects)
        on_kernel = self._setup.on_kernel if turn.tree.executors.is_kernel(runner) else None
        job = Job(on_kernel(self, work) if on_kernel else work, self.scope, context)
        if self._waits:
            job.on_begin = lambda worker: call_in(loop, functools.partial(self._begin, worker))
        interval, timeout = turn.config.heartbeat_interval, tool.policy.timeout

        def beat() -> float:
            if self.started is not None:
                now, latest = time.monotonic(), turn.mask(output.latest())
                quiet = now - max(output.written_at, self.started)
                self.emit(events.ToolHeartbeat(tool.name, now - self.started, quiet, latest))
            return interval

        def time_out() -> float | None:
            assert timeout is not None
            now = time.monotonic()
            if (left := (self.started or now) + timeout - now) > 0:
                return left
            self.scope.stop(Stop(f"Timed out after {timeout:g} s.", status="timed_out"))
            return None

        timer = repeating(timeout, time_out) if timeout else contextlib.nullcontext()
        with turn.activity.held(), repeating(interval, beat), timer:
            await runner(job)
        if self._waits and isinstance(job.error, NeverBegan):
            self.scope.check()
        self._begin()
        ended = job.done.is_set
        if ended:  # an abandoned call's later prints must not land in another cell
            output.close()
        else:
            turn.history.abandoned[job] = f"{tool.name} (call {self.request.id})"
        if ended and isinstance(job.error, Rerouted) and job.stop is None:
            raise job.error
        return await self.rendering.finished(functools.partial(self._result, job, ended), output)

    def _result(self, job: Job, ended: bool, printed: str) -> Result:
        value: Result | None = job.value if ended else None
        so_far = printed.strip() and f"It had printed:\n{printed}"
        if not ended:
            reason = self.scope.reason.message if self.scope.reason else ""
            return Result(paragraphs(f"{reason} The call did not stop, and may still be running.", so_far), "abandoned")
        if job.stop is not None:
            returned = value.text and f"It returned as it stopped:\n{value.text}" if value else ""
            headline = f"{job.stop.message} The call was stopped, and what it had done so far stands."
            return Result(paragraphs(headline, so_far, returned), job.stop.status)
        if isinstance(job.error, Refused):
            return job.error.result
        if value is None:
            assert job.error is not None
            return Result(paragraphs(describe(job.error), so_far), "error")
        assert self.tool is not None
        if value.text and not self.tool.policy.prints_its_result:
            return dataclasses.replace(value, printed=printed) if printed else value
        parts = (printed, value.text) if value.status == "ok" else (value.text, printed)  # a failure comes first
        return dataclasses.replace(value, text=paragraphs(*parts))
