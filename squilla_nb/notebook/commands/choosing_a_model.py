"""The command that chooses, saves, shows and tries the model."""

import re
from typing import Any

from ... import _private
from ...providers import PROVIDERS
from ...types.errors import UsageError
from .. import flags
from ..context import light
from ..session import Session
from ..setup.key_prompt import ask_for_key
from ..setup.models import read_spec
from ..setup.saved_model import forget_model, save_model, saved_file, saved_model
from ..view import NOTE
from .registry import command

_FLAGS = (flags.BASE_URL, flags.CHECK, flags.SAVE, flags.FORGET)
_HOW_TO_FORGET = '"%squilla model --forget" forgets it.'


@command("[SPEC] [--base-url URL]", [*PROVIDERS, *(flag.name for flag in _FLAGS)])
def model(session: Session, rest: str) -> str:
    """Choose the model, or show it."""
    given, rest = flags.parse(rest, _FLAGS)
    written, rest = flags.next_word(rest)
    later, rest = flags.parse(rest, _FLAGS)
    if rest and written.startswith("acp:"):
        raise UsageError('Put the agent\'s whole command in quotes, as in: %squilla model "acp:goose acp".')
    if rest:
        raise UsageError(f'"{rest}" is one word too many. Write "%squilla model PROVIDER:NAME [--base-url URL]".')
    given |= later
    notes: list[str] = []
    if flags.FORGET in given:
        if written or len(given) > 1:
            raise UsageError('Write "%squilla model --forget" with nothing else.')
        session.models.default = None
        notes.append("The saved model is forgotten." if forget_model() else "No model was saved.")
    elif written or flags.BASE_URL in given or flags.SAVE in given:
        spec, base_url = _meant(session, written, given.get(flags.BASE_URL))
        if flags.SAVE in given:
            notes += _save(session, spec, base_url)
        else:
            session.models.choose(spec, base_url)
        if (variable := session.models.get().key_wanted) and _private.someone_can_type():
            if session.models.get().missing() and _skips_key_prompt(session, spec):
                skipped = f"No {variable} is set. Recorded turns need none; to enter one, run this again."
                return f"\n{NOTE}".join([f"Model: {model_line(session)}", *notes, skipped])
            ask_for_key(session.masker, variable)
    elif (saved := saved_model()) and saved.spec:
        where = f"Saved in {saved_file()}, for notebooks that name no model"
        notes.append(f"{where}: {saved.spec}{_at(saved.base_url)}. {_HOW_TO_FORGET}")
    if missing := session.models.get().missing():
        notes.append(missing)
    elif flags.CHECK in given:
        from .model_check import check  # imported late, like all that runs a turn

        notes += map(session.mask, check(session))
    elif written:
        _read_ahead(session)
    return f"\n{NOTE}".join([f"Model: {model_line(session)}", *notes])


def _read_ahead(session: Session) -> None:
    """Have the model get ready while the user types. A notebook with records may need no model at all."""
    chosen = session.models.get()
    if chosen.writes_code_blocks and _private.someone_can_type() and not any(session.store.entries()):
        chosen.read_ahead(light.blocks_system())


def _meant(session: Session, written: str, base_url: str | None) -> tuple[Any, str | None]:
    """Return the model and the address that the line means. With no model on it, that is the one in use."""
    if written:
        return read_spec(written, session.shell.user_ns), base_url
    if not session.settings.model and (default := session.models.default or saved_model()):
        return default.spec, base_url or default.base_url
    return session.settings.model, base_url


def _save(session: Session, spec: object, base_url: str | None) -> list[str]:
    """Save the model, and use it from now on. The kernel then names none, so any model's records still replay."""
    if not isinstance(spec, str):
        raise UsageError("A model object lasts only as long as this kernel. Save a name, such as PROVIDER:NAME.")
    if not spec:
        raise UsageError('There is no model to save. Write "%squilla model PROVIDER:NAME --save".')
    base_url = base_url or session.models.base_url_for(spec)
    session.models.get(spec, base_url)  # raises for a bad spec before anything is saved
    path = save_model(spec, base_url)
    session.models.choose(spec, base_url)  # drops the headers and body that were set for another provider
    session.settings.model = session.settings.base_url = ""
    session.models.default = None
    notes = [f"Saved in {path}. New questions go to it in every notebook that names no model. {_HOW_TO_FORGET}"]
    if session.kernel.model_at_load not in ("", spec):
        notes.append("SQUILLA_MODEL or your IPython configuration names another model, which a new kernel will use.")
    return notes


def _skips_key_prompt(session: Session, spec: str) -> bool:
    """Whether to skip the key prompt, so Run All doesn't stop: true the first time, if the model has records."""
    is_again = spec in session.models.chosen
    session.models.chosen.add(spec)
    return not is_again and session.settings.replay != "off" and any(e.model == spec for e in session.store.entries())


def model_line(session: Session) -> str:
    spec, url = session.settings.model, session.models.base_url_for(session.settings.model)
    if not isinstance(spec, str):
        return session.models.get().label
    if default := None if spec else session.models.default:
        return f"{_labelled(session, default.spec)}{_at(default.base_url)} (this kernel's default)"
    if saved := None if spec else saved_model():
        return f"{_labelled(session, saved.spec) or 'unreadable'}{_at(saved.base_url)} (your saved default)"
    return (_labelled(session, spec) or "local (none is named)") + _at(url)


def _labelled(session: Session, spec: str) -> str:
    """Return the spec, with the provider's default model if it names only the provider."""
    return f"{spec} ({session.models.get().label})" if spec and ":" not in spec and spec != "local" else spec


def _at(url: str) -> str:
    address = re.sub(r"(?<=//)[^/]*@|[?].*", "", url)  # a password or key in it must not land in the notebook
    return f" at {address}" if address else ""
