"""The chooser that a new question shows when no model is named or saved."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from ...providers import keys
from ...providers.acp.presets import installed
from ...providers.local import DEFAULT, LocalModel, hub, models
from ...providers.presets import PRESETS
from ...types.errors import UsageError
from ...types.model import Model
from ...types.question import Answer, Choice, Question
from .. import flags
from ..session import Session
from ..setup.key_prompt import ask_for_key
from ..setup.saved_model import SavedModel
from .model_trial import ModelTrial

_ANOTHER, _DECLINE = "another", "decline"
_DECLINED = (
    'No model was chosen, so nothing was sent or downloaded. Run this again, or use "%squilla model PROVIDER:NAME".'
)
_EXAMPLES = "Such as anthropic, openai:NAME, ollama:qwen3:8b, or openai-chat:NAME --base-url URL."
_DEFAULT_DOWNLOAD = 3_000_000_000  # bytes, roughly


def _with_keys(folder: Path) -> Iterator[Choice]:
    """Yield the hosted providers whose key is present. Nothing is sent to find that out."""
    for name, preset in PRESETS.items():
        try:
            key = keys.find(preset.key_variables, [Path.cwd(), folder]) if name != "openai-chat" else None
        except UsageError:  # a damaged key, which is reported if the user names its provider
            continue
        if key:
            model = preset.default_model or "A model that you name"
            whose = f"your {key.variable}" if key.file in (None, keys.saved_file()) else key.source
            yield Choice(name, name, f"{model}, with {whose}. What it reads is sent there.")


def _embedded() -> Iterator[Choice]:
    def cost(path: Path, download: int, more: str = "") -> str:
        return "Already downloaded." if path.exists() else f"Downloads {hub.size_in_words(download)}{more}."

    small, tiny, size = models.SMALL, models.TINY, hub.size_in_words
    converting = f", needs {size(small.download + small.converted)} of disk for a moment, keeps {size(small.converted)}"
    about = {
        "local": f"Qwen3.5-4B, for analysis on this machine. {cost(DEFAULT.path, _DEFAULT_DOWNLOAD)}",
        "local:small": f"SmolLM3-3B, for simple questions and labels. {cost(small.path, small.download, converting)}",
        "local:tiny": f"SmolLM2-135M, a demonstration that is often wrong. {cost(tiny.path, tiny.download)}",
    }
    yield from (Choice(spec, spec, hint) for spec, hint in about.items())


class Chooser:
    """Asks which model to use, and makes that this kernel's default."""

    def __init__(self, session: Session, ask: Callable[[Question], Answer], *, for_map: bool) -> None:
        self._session, self._ask, self._for_map = session, ask, for_map

    def try_a_model(self) -> ModelTrial:
        """Return the choice, which its first turn will try. Raises UsageError if the user declines."""
        chosen, model = self._usable(self._pick())
        if isinstance(model, LocalModel) and chosen.spec in [choice.key for choice in _embedded()]:
            model.download_is_agreed = True  # the chooser gave its size
        self._session.models.use_by_default(chosen.spec, chosen.base_url)
        return ModelTrial(self._session, chosen, wants_it_saved=self._wants_it_saved(chosen.spec))

    def _choices(self) -> list[Choice]:
        agents = [] if self._for_map else installed()
        return [
            *_with_keys(self._session.folder),
            *(Choice(spec, spec, f"{title}, with the sign-in that it has.") for spec, title in agents),
            *(() if LocalModel("").missing() else _embedded()),
            Choice(_ANOTHER, "Another provider…", "A hosted model or your own server. A key is asked for, hidden."),
        ]

    def _pick(self) -> str:
        """Return the line that names the chosen model, which may be empty or incomplete."""
        choices, title = self._choices(), "Which model should answer?"
        numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
        lines = [f"{number}. {choice.label}: {choice.hint}" for number, choice in numbered.items()]
        decline = Choice(_DECLINE, "Not now", "Nothing is sent or downloaded.")
        typed = "A number or PROVIDER:NAME; Enter declines: "
        answer = self._ask(Question(title, [*choices, decline], typed, "\n".join([title, *lines]), is_list=True))
        picked = answer.choice or (numbered[answer.text].key if answer.text in numbered else answer.text)
        if picked.lower() in ("", _DECLINE, "n", "no"):
            _decline()
        return "" if picked == _ANOTHER else picked

    def _usable(self, line: str) -> tuple[SavedModel, Model]:
        """Return the model that the line names, once it has what it needs. Until then, say why not and ask again."""
        problem = ""
        while True:
            try:
                if line:
                    return self._built(line)
            except UsageError as error:
                problem = self._session.mask(str(error))
            line = self._named(problem or _EXAMPLES)

    def _built(self, line: str) -> tuple[SavedModel, Model]:
        spec, rest = flags.next_word(line)
        given, rest = flags.parse(rest, [flags.BASE_URL])
        if rest:
            raise UsageError(f"That is one word too many. {_EXAMPLES}")
        chosen = SavedModel(spec, given.get(flags.BASE_URL, ""))
        model = self._session.models.get(chosen.spec, chosen.base_url)
        if variable := model.key_wanted:
            ask_for_key(self._session.masker, variable, self._ask)
        if missing := model.missing():
            raise UsageError(missing)
        return chosen, model

    def _named(self, help: str) -> str:
        title, choices = f"Name a model.\n{help}", [Choice("use", "Use it"), Choice(_DECLINE, "Not now")]
        typed = "PROVIDER:NAME; Enter declines: "
        answer = self._ask(Question(title, choices, typed, title, box="PROVIDER:NAME", box_choice="use"))
        if answer.choice == _DECLINE or not (answer.choice or answer.text):
            _decline()
        return answer.text

    def _wants_it_saved(self, spec: str) -> bool:
        title = f"Use {spec} in every notebook that names no model?"
        choices = Choice("y", "Save it", "It is saved once it has answered"), Choice("n", "Only in this kernel")
        return self._ask(Question(title, choices, f"{title} [y/N] ")).is_yes


def _decline() -> NoReturn:
    raise UsageError(_DECLINED)
