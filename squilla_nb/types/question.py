"""A question for the user, and their answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from .tool import Preview


@dataclass(frozen=True)
class Choice:
    """One button. `hint` says what choosing it does."""

    key: str
    label: str
    hint: str = ""


@dataclass(frozen=True)
class Question:
    """What is asked with buttons where clicks can arrive, and elsewhere with `preface` and the prompt `typed`."""

    title: str
    choices: Sequence[Choice]
    typed: str
    preface: str = ""
    preview: Preview | None = None
    box: str = ""  # the label of a box for the user's own words, if there is one
    box_choice: str = ""  # the key of the choice that Enter in that box makes
    is_list: bool = False  # the choices stand one under another, each beside its hint
    is_secret: bool = False  # it is always typed, into a hidden box
    is_markdown: bool = False  # a model wrote the title and the labels


@dataclass(frozen=True)
class Answer:
    """The key of the button that was clicked, and the words in the box. A typed answer has only its words."""

    choice: str | None
    text: str = ""

    @property
    def is_yes(self) -> bool:
        """Whether the choice "y" was clicked, or a yes was typed."""
        return (self.choice or self.text.lower()) in ("y", "yes")
