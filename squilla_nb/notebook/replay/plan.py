"""Decides what a replay runs, as one value. It is pure: docs/running-again.md has the same rules in words."""

import dataclasses
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

from ...journal.effect import Effect, FileChange
from ..flow.graph import Flow, Step

# How a file stands to a turn that wrote it: the turn may write it as it first did; it is as the turn left it; the
# notebook has built further on that; or somebody else has changed it.
Standing = Literal["clean", "left", "built on", "edited"]
HazardKind = Literal["repeat", "edited", "unforeseen", "outside"]


@dataclass(frozen=True)
class KnownWrite:
    """A write of one file by this notebook. `is_own` says whether the replayed turn made it."""

    change: FileChange
    is_own: bool


def standing_of(now: str | None, known: Sequence[KnownWrite], *, feeds_back: bool, written_here: bool) -> Standing:
    """Return how a file stands.

    Args:
        now: Its state.
        known: The notebook's writes of it, oldest first.
        feeds_back: Whether something above the turn reads it, so that each write builds on the last.
        written_here: Whether this machine's journal has any of the writes, and no cell above has just replaced it.
    """
    own = [write.change for write in known if write.is_own]
    makers = [write for write in known if now == write.change.after != write.change.before]
    if makers and makers[-1].change is own[-1]:  # another turn may have made the same content since
        return "left"
    if now is None or now == own[0].before:
        return "clean"
    state: str | None = now
    for write in reversed(known):
        change = write.change
        if change.after != state or change.before == change.after:
            continue
        if write.is_own:
            return "left" if state == now else "built on"
        if not (change.builds_on or feeds_back):
            return "clean"
        state = change.before
    is_known = any(now in (write.change.before, write.change.after) for write in known)
    return "edited" if written_here and not is_known else "clean"


@dataclass(frozen=True)
class FileState:
    standing: Standing
    builds_on: bool  # the turn's new content is made from the old


@dataclass(frozen=True)
class PlannedCall:
    """A recorded call that a replay would run."""

    step: Step  # its key is the call's id
    effect: Effect = field(default_factory=Effect)
    has_its_variables: bool = False  # all that it read or made is as it left it, files aside


@dataclass(frozen=True)
class Circumstances:
    """All that decides what a replay runs."""

    calls: Sequence[PlannedCall] = ()
    is_undone: bool = False
    is_being_renewed: bool = False  # it is stale already, and the model is about to be asked
    variables_at_risk: Sequence[str] = ()  # those that hold the result of its last run in this kernel
    is_as_left: bool = False  # all that that run read or made
    files: Mapping[str, FileState] = field(default_factory=dict)  # by path, those that it wrote
    unforeseen: Sequence[str] = ()  # existing files that it would now change, and did not then
    is_attended: bool = True
    approves_all: bool = False
    may_repeat_outside: bool = False  # --rerun

    @property
    def own_results(self) -> set[str]:
        """The files that hold what the turn wrote."""
        return {path for path, state in self.files.items() if state.standing in ("left", "built on")}


@dataclass(frozen=True)
class Hazard:
    """A harm that the replay would do and its first run didn't."""

    kind: HazardKind
    subject: str
    calls: frozenset[str]


@dataclass(frozen=True)
class ReplayPlan:
    """`action` says what comes of the hazards. If the user declines, the calls in `if_declined` are skipped."""

    action: Literal["run", "ask", "fail"] = "run"
    skipped: frozenset[str] = frozenset()
    reason: Literal["undone", "renewed", "as left", "declined"] | None = None  # why those are skipped
    hazards: Sequence[Hazard] = ()  # with "as left", those that skipping avoids
    if_declined: frozenset[str] = frozenset()
    calls: frozenset[str] = frozenset()  # all that it could run

    @property
    def skips_all(self) -> bool:
        return self.skipped == self.calls

    def declined(self) -> "ReplayPlan":
        return dataclasses.replace(self, action="run", skipped=self.if_declined, reason="declined")


def plan_replay(now: Circumstances) -> ReplayPlan:
    every_call = frozenset(call.step.key for call in now.calls)
    return dataclasses.replace(_plan(now, every_call), calls=every_call)


def _plan(now: Circumstances, every_call: frozenset[str]) -> ReplayPlan:
    if now.is_undone or now.is_being_renewed:
        return ReplayPlan(skipped=every_call, reason="undone" if now.is_undone else "renewed")
    hazards = _hazards(now, every_call)
    repeats = [hazard for hazard in hazards if hazard.kind in ("repeat", "outside")]
    repeats_on_purpose = now.may_repeat_outside and all(hazard.kind == "outside" for hazard in repeats)
    if repeats and now.is_as_left and not repeats_on_purpose:
        return ReplayPlan(skipped=every_call, reason="as left", hazards=repeats)
    if now.may_repeat_outside:
        hazards = [hazard for hazard in hazards if hazard.kind != "outside" or not now.is_attended]
    harmful = frozenset[str]().union(*(hazard.calls for hazard in hazards))
    if not hazards:
        deleting = {call.step.key for call in now.calls if any(item.after is None for item in call.effect.files)}
        done = frozenset(key for key in deleting if _are_done({key}, now))  # deleting again would only fail
        return ReplayPlan(skipped=done, reason="as left" if done else None)
    if hazards == repeats and not now.variables_at_risk and _are_done(harmful, now):
        return ReplayPlan(skipped=harmful, reason="as left", hazards=hazards)
    if now.is_attended:
        return ReplayPlan("ask", hazards=hazards, if_declined=frozenset(_flow(now.calls).downstream(harmful)))
    refused = [hazard for hazard in hazards if not _may_go_on_unattended(hazard, now)]
    return ReplayPlan("fail", hazards=refused) if refused else ReplayPlan(hazards=hazards)


def _hazards(now: Circumstances, every_call: frozenset[str]) -> list[Hazard]:
    hazards = [Hazard("repeat", name, every_call) for name in now.variables_at_risk]
    for path, state in now.files.items():
        writers = frozenset(call.step.key for call in now.calls if any(f.path == path for f in call.effect.files))
        if state.standing == "edited":
            hazards.append(Hazard("edited", path, writers or every_call))
        elif state.standing != "clean" and state.builds_on:
            hazards.append(Hazard("repeat", path, writers or every_call))
    hazards += [Hazard("unforeseen", path, every_call) for path in now.unforeseen]
    for call in now.calls:
        hazards += [Hazard("outside", what, frozenset([call.step.key])) for what in call.effect.outside]
    return hazards if every_call else []


def _are_done(keys: Set[str], now: Circumstances) -> bool:
    """Whether all that these calls read or made is as they left it, so that skipping them loses nothing."""
    calls = [call for call in now.calls if call.step.key in keys]
    if now.may_repeat_outside and any(call.effect.outside for call in calls):
        return False
    written = {change.path for call in calls for change in call.effect.files if change.before != change.after}
    is_left = all(path in now.files and now.files[path].standing == "left" for path in written)
    return is_left and all(call.has_its_variables for call in calls)


def _may_go_on_unattended(hazard: Hazard, now: Circumstances) -> bool:
    if hazard.kind == "outside":
        return now.may_repeat_outside or now.approves_all
    return hazard.kind != "repeat" and now.approves_all


def _flow(calls: Sequence[PlannedCall]) -> Flow:
    return Flow(call.step for call in calls)
