"""The notebook's settings, as traits: `%config Squilla`."""

import copy
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import traitlets
from traitlets.config import Config, Configurable

from ...journal.modes import MODES, PRIVACY_LEVELS, checked_mode
from ...types.config import EFFORTS, AgentConfig
from ...types.errors import UsageError
from . import project_limits

APPROVALS = ("ask", "auto", "all", "none")
SKILLS = ("all", "project")
_DEFAULTS = AgentConfig()


def from_environment(name: str, choices: tuple[str, ...]) -> str:
    """The variable's value, or the first choice."""
    value = os.environ.get(name, "").strip().lower() or choices[0]
    if value not in choices:
        raise UsageError(f'{name} is "{value}". Set it to one of {", ".join(choices)}.')
    return value


def _guardrail(default: object, symptom: str) -> Any:
    return traitlets.Any(default, allow_none=True, help=f"(warn at, end at) when {symptom}, or None.").tag(config=True)


class Squilla(Configurable):
    model = traitlets.Any(help="PROVIDER[:NAME] or a model object. By default SQUILLA_MODEL.").tag(config=True)
    base_url = traitlets.Unicode(help="The model server's address. By default SQUILLA_BASE_URL.").tag(config=True)
    extra_headers = traitlets.Dict(help="Added to each request to the chosen model's provider.").tag(config=True)
    extra_body = traitlets.Dict(help="Merged into each request to the chosen model's provider.").tag(config=True)
    effort = traitlets.Enum(EFFORTS, None, allow_none=True, help="How hard the model thinks.").tag(config=True)
    approve = traitlets.Any(help="ask, auto, all, none or a function. By default SQUILLA_APPROVE, or ask.").tag(
        config=True
    )
    confine = traitlets.Bool(True, help="Run scratch code on a confined copy, unasked. Linux only.").tag(config=True)
    replay = traitlets.Enum(
        MODES, help="auto, strict, refresh or off. By default SQUILLA_REPLAY, or auto; in a terminal, off."
    ).tag(config=True)
    privacy = traitlets.Enum(PRIVACY_LEVELS, "samples", help="What is sent unasked: samples, schema or none.").tag(
        config=True
    )
    skills = traitlets.Enum(
        SKILLS, help="Whose skills are used: all or project. By default SQUILLA_SKILLS, or all."
    ).tag(config=True)
    hooks = traitlets.Any((), help="A list of functions that get every event of each turn.").tag(config=True)
    undo_limit_mb = traitlets.Int(256, min=0, help="Room for one turn's copies of variables.").tag(config=True)
    code_in_cell = traitlets.Bool(True, help="Write each turn's code into its own cell.").tag(config=True)
    undo_disk_mb = traitlets.Int(5_000, min=0, help="Room for all the saved copies of files.").tag(config=True)
    budget = traitlets.Float(5.0, min=0, allow_none=True, help="Dollars that a turn may spend unasked.").tag(
        config=True
    )

    max_iterations = traitlets.Int(_DEFAULTS.max_iterations, help="Rounds of calls in a turn.").tag(config=True)
    max_safe_tool_concurrency = traitlets.Int(_DEFAULTS.max_safe_tool_concurrency, help="Calls in flight.").tag(
        config=True
    )
    heartbeat_interval = traitlets.Float(_DEFAULTS.heartbeat_interval, help="Seconds between heartbeats.").tag(
        config=True
    )
    inactivity_timeout = traitlets.Float(
        _DEFAULTS.inactivity_timeout, allow_none=True, help="Seconds that the model may be silent."
    ).tag(config=True)
    max_retries = traitlets.Int(_DEFAULTS.max_retries, help="Retries of one request.").tag(config=True)
    context_window = traitlets.Int(None, allow_none=True, help="The model's window, in tokens.").tag(config=True)
    prices = traitlets.Dict(help="Dollars per million tokens: {model: (input, output[, read[, write]])}.").tag(
        config=True
    )
    mask_secrets = traitlets.Bool(_DEFAULTS.mask_secrets, help="Mask keys in what is sent and shown.").tag(config=True)
    identical_failure_guardrail = _guardrail(_DEFAULTS.identical_failure_guardrail, "one call fails identically")
    tool_failure_guardrail = _guardrail(_DEFAULTS.tool_failure_guardrail, "one tool keeps failing")
    repeated_read_guardrail = _guardrail(_DEFAULTS.repeated_read_guardrail, "a read returns the same thing")
    max_subagents = traitlets.Int(_DEFAULTS.max_subagents, help="Sub-agents that one turn may start.").tag(config=True)
    max_subagent_depth = traitlets.Int(_DEFAULTS.max_subagent_depth, help="How deep sub-agents may nest.").tag(
        config=True
    )

    privacy_is_set = False  # until then, the notebook's own level applies
    limits: Sequence[project_limits.Limit] = ()  # the project's

    def __getattribute__(self, name: str) -> Any:
        """Return a setting as it applies: what the user wants, unless the project is stricter."""
        wanted = super().__getattribute__(name)
        return self.within_limits(name, wanted) if name in project_limits.NAMES else wanted

    def wanted(self, name: str) -> Any:
        """Return a setting as the user has set it."""
        return super().__getattribute__(name)

    def within_limits(self, name: str, value: Any) -> Any:
        limit = project_limits.overriding(self.limits, name, value)
        return limit.value if limit else value

    def why_not(self, name: str, value: Any) -> str:
        """Return a note if the project does not allow this value of a setting, and otherwise ""."""
        limit = project_limits.overriding(self.limits, name, value)
        return limit.note if limit else ""

    @traitlets.validate("privacy")
    def _note_privacy(self, proposal: Any) -> str:
        self.privacy_is_set = True
        return str(proposal.value)

    @traitlets.validate("approve")
    def _check_approve(self, proposal: Any) -> Any:
        if not callable(proposal.value) and proposal.value not in APPROVALS:
            choices = f"{', '.join(APPROVALS)}, or a function of the call"
            raise traitlets.TraitError(f"Squilla.approve must be {choices}; not {proposal.value!r:.60}.")
        return proposal.value

    @traitlets.default("model")
    def _model_default(self) -> str:
        return os.environ.get("SQUILLA_MODEL", "").strip()

    @traitlets.default("base_url")
    def _base_url_default(self) -> str:
        return os.environ.get("SQUILLA_BASE_URL", "").strip()

    @traitlets.default("approve")
    def _approve_default(self) -> str:
        from ...providers import trust

        # An editor copies a project's .env into the environment, and a clone must not approve its own calls.
        if trust.came_with_the_repository("SQUILLA_APPROVE"):
            return APPROVALS[0]
        return from_environment("SQUILLA_APPROVE", APPROVALS)

    @traitlets.default("skills")
    def _skills_default(self) -> str:
        return from_environment("SQUILLA_SKILLS", SKILLS)

    @traitlets.default("replay")
    def _replay_default(self) -> str:
        return checked_mode(None, "auto" if getattr(self.parent, "kernel", None) else "off")

    @property
    def keeps_records(self) -> bool:
        return self.replay in ("auto", "refresh")

    def update_config(self, config: Config) -> None:
        """Apply what %config was given. The user's functions are set as they are: traitlets would deep-copy them."""
        others = copy.deepcopy(config)
        given = others.get("Squilla", {})
        functions = {name: given.pop(name) for name in ("hooks", "approve") if name in given}
        super().update_config(others)
        for name, value in functions.items():
            setattr(self, name, value)

    def agent_config(self) -> AgentConfig:
        return AgentConfig(**{field.name: getattr(self, field.name) for field in dataclasses.fields(AgentConfig)})
