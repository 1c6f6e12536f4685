"""Asks for a provider's key. It is typed into the kernel's own hidden box, so it lands in no output and no widget."""

import dataclasses
import getpass
from collections.abc import Callable

from ...features.masking import Masker
from ...providers import keys
from ...types.question import Answer, Choice, Question


def _typed(question: Question) -> Answer:
    return Answer(None, (getpass.getpass if question.is_secret else input)(question.typed).strip())


def ask_for_key(masker: Masker, variable: str, ask: Callable[[Question], Answer] = _typed) -> None:
    """Ask for a key, and offer to save it."""
    hidden = Question(f"Enter your {variable}.", (), f"{variable} (hidden; Enter skips): ", is_secret=True)
    if key := keys.checked(ask(hidden).text, variable, "the prompt"):
        keys.typed[variable] = dataclasses.replace(key, source='"%squilla model", which will ask again')
        masker.add(f"${variable}", key.value)
        title = f"Save it in {keys.saved_file()}, which only you can read?"
        choices = Choice("y", "Save the key"), Choice("n", "Only in this kernel")
        if ask(Question(title, choices, f"{title} [y/n] ")).is_yes:
            keys.save(key)
