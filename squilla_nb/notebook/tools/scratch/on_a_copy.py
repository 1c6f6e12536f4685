"""Runs scratch code on a confined copy of the kernel. This module can be imported only where that works."""

import builtins
import functools
import getpass
import os
from collections.abc import Callable, Set
from typing import Any

from .... import _private
from ....engine.interfaces import ActiveCall
from ....runtime.context import own_call
from ....runtime.executors.confined.running import run_confined
from ....runtime.executors.confined.supervisor import Listener
from ....runtime.executors.confined.terms import Refusal
from ....runtime.executors.job import Job
from ....runtime.executors.thread import off_loop
from ....tools.files.readable import QUICK, THOROUGH
from ....types.errors import ToolError
from ...document.capture import with_figures
from ...effects.databases import databases_in
from ...effects.interception import Interception
from ...effects.locations import key_of
from ...effects.observer import MOST_RECORDED, FilesRead
from ...flow.facts import CodeFacts
from ...flow.paths import PathUse
from ..run_python import run_as_cell
from .grants import terms_for
from .screening import screened

Secrets = tuple[Set[str], Set[str]]  # the variables that hold one, and those of the environment


async def run_on_a_copy(shell: Any, call: ActiveCall, facts: CodeFacts, secrets: Secrets) -> str:
    """Run the call's code, and return the text of its last value. Raises ToolError or Obstacle."""
    context = own_call()
    len(shell.display_formatter.formatters)  # they are made on first use, which would else be in every copy
    read = call.attached[FilesRead] = FilesRead()
    listener = Listener(context.output, screened, read.add)
    work = functools.partial(_in_the_copy, shell, call.values["code"], facts, secrets)
    on_kernel = functools.partial(_on_kernel, call)
    terms, is_complete = await off_loop(lambda: terms_for(facts, QUICK), call.scope)
    try:
        return await run_confined(work, terms, context, listener, on_kernel)
    except Refusal as refusal:
        if is_complete or refusal.kind not in ("read", "other") or terms.is_secret_file(refusal.path):
            raise
    context.output.replace_text("")  # the folder is large, and the file may only have been out of reach
    context.output.clear_displays()
    terms, _ = await off_loop(lambda: terms_for(facts, THOROUGH), call.scope)
    return await run_confined(work, terms, context, listener, on_kernel)


async def _on_kernel(call: ActiveCall, job: Job) -> None:
    executors = call.turn.tree.executors
    if executors.background:
        call.announce_wait("waits for the kernel")
    await executors.kernel(job)
    if executors.background and not call.scope.is_set:
        call.announce_wait("")


def _in_the_copy(shell: Any, code: str, facts: CodeFacts, secrets: Secrets, note: Callable[[str], None]) -> str:
    _remove(shell, secrets)
    _private.silence_kernel(shell)
    builtins.input = getpass.getpass = _nobody_can_answer
    for name in facts.reads & shell.user_ns.keys():
        for key in databases_in(name, shell.user_ns[name]):
            note(key)
    with Interception(_Reads(note), shell).on():
        return str(with_figures(lambda: run_as_cell(shell, code))())


def _remove(shell: Any, secrets: Secrets) -> None:
    variables, environment = secrets
    for name in variables:
        shell.user_ns.pop(name, None)
    for name in environment:
        os.environ.pop(name, None)
    _private.forget_inputs(shell)  # a cell may have spelt one out


def _nobody_can_answer(*_: Any, **__: Any) -> str:
    raise ToolError("Scratch code can't ask for input. Use ask_user.")


class _Reads:
    """Tells the kernel of each file that the code reads. It can do nothing else that is heard of here."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._told: set[str] = set()

    def reads(self, path: str) -> None:
        if path not in self._told and len(self._told) < 10 * MOST_RECORDED:
            self._told.add(path)
            self._note(key_of(path))

    connects = reads

    def writes(self, path: str, *, builds_on: bool = False, follows_link: bool = True) -> None:
        pass

    def names(self, paths: frozenset[PathUse]) -> None:
        pass

    def reaches_outside(self, what: str) -> None:
        pass
