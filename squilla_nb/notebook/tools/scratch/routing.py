"""Decides where a call of scratch code runs, and what the user is asked on the way.

It is tried on a confined copy. Failing that, it runs in the kernel and is taken back, or else as ordinary code.
"""

import dataclasses
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ....engine.interfaces import ActiveCall, Refused, Rerouted
from ....runtime.executors.confined import why_unavailable
from ....runtime.executors.confined.terms import Deadlock, Obstacle, Refusal
from ....runtime.executors.thread import off_loop
from ....text import few
from ....types.tool import Preview, Tool
from ...context.block_calls import NOT_AS_SCRATCH
from ...effects.namespace import KernelNamespace
from ...flow.facts import CodeFacts
from ..forecast import Forecaster, connections_in
from . import foresight


def why_not_confined(is_wanted: bool) -> str:
    """Return why no code is confined in this kernel, or ""."""
    return why_unavailable() if is_wanted else "Squilla.confine is off"


@dataclass(frozen=True)
class ScratchRouter:
    """Routes one turn's calls of `tool`, which is run_python."""

    tool: Tool
    shell: Any
    forecaster: Forecaster
    deadlocks: foresight.Deadlocks
    confines: bool
    undo_limit_mb: int
    is_private: bool  # the privacy level is below "samples"
    denies_all: bool
    only_looks: bool  # --plan: all code is scratch code, and none runs in the kernel
    would_ask: Callable[[ActiveCall], Awaitable[bool]]  # whether somebody will judge the call before it runs

    def __call__(self, call: ActiveCall) -> Tool | None:
        if call.tool is not self.tool:
            return None
        if not (self.only_looks or call.values.get("scratch")):
            return None
        call.set_arguments({**call.request.arguments, "scratch": True})  # also where the model wrote "true"
        call.attached[ScratchRouter] = self
        return _ScratchCall(self, call).first_tool()


class _ScratchCall:
    def __init__(self, router: ScratchRouter, call: ActiveCall) -> None:
        self._router, self._call = router, call
        self._code: str = call.values["code"]
        self._namespace = router.shell.user_ns
        self._facts = CodeFacts()  # read once the earlier calls have run
        self._secrets: tuple[set[str], set[str]] = set(), set()
        self._reason = ""  # for asking

    def first_tool(self) -> Tool:
        if why := why_not_confined(self._router.confines):
            return self._in_the_kernel(why)
        if not self._call.turn.tree.executors.serves_kernel:
            return self._in_the_kernel("this turn was not started on the kernel's own thread")
        return self._variant(
            self._run_confined,
            concurrency="safe",
            run_in="loop",
            only_reads=True,
            sees_everything=True,
            prepare=self._prepare_to_confine,
            needs_approval=lambda _: bool(self._reason) or self._router.denies_all,
        )

    def _variant(self, function: Callable[..., Any], **changes: Any) -> Tool:
        tool = self._router.tool
        policy = dataclasses.replace(
            tool.policy, preview=lambda _: Preview(self._code, "python", reason=self._reason), **changes
        )
        return Tool(function, tool.name, policy).with_signature(tool.signature)

    def _in_the_kernel(self, why: str) -> Tool:
        self._reason = f"It can't run confined, as {why}."
        if self._router.only_looks:
            raise Refused("error", f"Not run. {self._reason} This turn can only look, so find another way or plan it.")
        return self._variant(self._router.tool.function, prepare=self._prepare_to_take_back)

    def _fall_back(self, obstacle: str) -> NoReturn:
        raise Rerouted(self._in_the_kernel(f"it {obstacle}"), "in the kernel")

    async def _prepare_to_confine(self) -> None:
        if obstacle := await off_loop(self._look_ahead, self._call.scope):
            self._fall_back(obstacle)

    def _look_ahead(self) -> str:
        """Note whether the call must ask though it is confined. Return why a copy won't do, or ""."""
        router, namespace = self._router, self._namespace
        self._facts = facts = KernelNamespace(router.shell).facts(self._code)
        self._secrets = router.forecaster.secrets()
        if secrets := router.forecaster.secrets_named(facts):
            return f"names the secret {few(secrets)}"
        if router.is_private:
            self._reason = "It runs confined, and can change nothing. You are asked because of the privacy level."
        elif people := foresight.people_in(facts, namespace):
            self._reason = f"It runs confined, but it reads {few(people)}, with columns that identify people."
        return foresight.obstacle_in(facts, namespace) or router.deadlocks.foreseen(self._code, facts, namespace)

    async def _run_confined(self, code: str, scratch: bool) -> str:
        from .on_a_copy import run_on_a_copy

        router, call = self._router, self._call
        try:
            text = await run_on_a_copy(router.shell, call, self._facts, self._secrets)
        except Deadlock:
            self._fall_back(router.deadlocks.note(code, self._facts, self._namespace))
        except Obstacle as obstacle:
            call.attached |= {Refusal: obstacle} if isinstance(obstacle, Refusal) else {}
            self._fall_back(str(obstacle))
        facts = self._facts
        queried = set() if facts.writes_sql else connections_in(facts, self._namespace)
        if changed := KernelNamespace(router.shell).variables(facts.makes & facts.reads) - queried:
            call.remark = f"[This was scratch code, so its changes to {few(sorted(changed))} were not kept.]"
        return text

    async def _prepare_to_take_back(self) -> None:
        """If the call would leave something behind, offer it as ordinary code. Unasked, no value changes for good."""
        call = self._call
        values, leaves_more = await off_loop(self._what_would_last, call.scope)
        if (values or leaves_more) and await self._router.would_ask(call):
            cause = f"No copy of {few(values)} can be kept" if values else "It could not be taken back"
            self._reason += f" {cause}, so it would run as ordinary code, whose changes stay."
            call.set_arguments({"code": self._code})
            raise Rerouted(self._variant(self._run_as_ordinary_code), "as ordinary code")
        if values:
            advice = f"If a lasting change is meant, or there is none, {NOT_AS_SCRATCH}."
            raise Refused("error", f"Not run. {self._reason} No copy of {few(values)} can be kept. {advice}")
        self._reason += " It would run in the kernel, and its changes to variables be taken back."

    def _what_would_last(self) -> tuple[list[str], bool]:
        """Return the variables that could not be put back, and whether a change to anything else would stay."""
        router, call = self._router, self._call
        facts = KernelNamespace(router.shell).facts(self._code)
        forecast = router.forecaster.of_code(facts, refusal := call.attached.get(Refusal), call.scope.check)
        leaves_more = bool(forecast.files or forecast.irreversible or (refusal and refusal.kind == "write"))
        values = foresight.beyond_taking_back(facts, router.shell, router.undo_limit_mb, call.scope.check)
        return list(values), leaves_more

    def _run_as_ordinary_code(self, code: str) -> Any:
        self._call.remark = "[This ran as ordinary code, with the user's approval, so its changes stay.]"
        return self._router.tool.function(code)
