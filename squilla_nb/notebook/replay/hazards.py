"""Words what a replay's plan avoids, asks or refuses."""

from collections.abc import Sequence

from ...text import few
from ...types.errors import ReplayError
from ...types.question import Choice, Question
from ..effects.locations import IN_MEMORY
from .plan import Hazard, HazardKind, ReplayPlan

_UNDONE = "This turn was undone, so none of its code ran. To ask again, reword it or use --fresh."
_WORDS: dict[HazardKind, str] = {
    "repeat": "already changed {}",
    "outside": "already wrote outside, through {}",
    "edited": "would overwrite {}, which has changed since this notebook wrote it",
    "unforeseen": "would overwrite or delete {}, which it did not touch when it was approved",
}
_UNATTENDED_ADVICE: dict[HazardKind, str] = {
    "repeat": "Put the old data back first, or have a cell above make it afresh.",
    "outside": "If that is safe to repeat, add --rerun to the cell.",
    "edited": "To go on and keep a copy, set SQUILLA_APPROVE=all.",
    "unforeseen": "To go on and keep a copy, set SQUILLA_APPROVE=all.",
}


def _subjects(hazards: Sequence[Hazard]) -> str:
    return few(dict.fromkeys(hazard.subject.removeprefix(IN_MEMORY) for hazard in hazards))


def described(hazards: Sequence[Hazard]) -> str:
    """Return what follows "This turn"."""
    by_kind = {kind: [hazard for hazard in hazards if hazard.kind == kind] for kind in _WORDS}
    return ", and ".join(_WORDS[kind].format(_subjects(found)) for kind, found in by_kind.items() if found)


def question(plan: ReplayPlan) -> Question:
    on_top = ", on top of that" if all(hazard.kind == "repeat" for hazard in plan.hazards) else ""
    title = f"This turn {described(plan.hazards)}. Run its code again{on_top}?"
    choices = Choice("n", "Only show the answer", "That code doesn't run"), Choice("y", "Run it again")
    return Question(title, choices, f"{title} [y/N] ")


def refusal(plan: ReplayPlan) -> ReplayError:
    advice = " ".join(dict.fromkeys(_UNATTENDED_ADVICE[hazard.kind] for hazard in plan.hazards))
    return ReplayError(f"This turn {described(plan.hazards)}, and nobody is here to ask. Nothing ran. {advice}")


def note(plan: ReplayPlan) -> str:
    """Return what the output says of a plan that was carried out, or ""."""
    if plan.reason == "undone":
        return _UNDONE
    if plan.reason == "as left":
        did = described(plan.hazards) or "already deleted its files"
        return f"Its code was not run again: it {did}, and all is as it left it."
    if plan.reason == "declined":
        return f"Its code was not run again, since it {described(plan.hazards)}."
    if plan.action == "ask":
        return f"Its code ran a second time on {_subjects(plan.hazards)}, as you chose."
    return f"Its code ran again, though it {described(plan.hazards)}." if plan.hazards else ""
