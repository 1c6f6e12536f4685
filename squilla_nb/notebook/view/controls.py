"""The HTML that only a live view has: Stop, the box that steers, and questions.

A control's `data-says` is the message that the page sends for it.
"""

import json

from ...text import clip, plural
from ...types.question import Choice, Question
from ...types.tool import Preview
from . import drawing, markup
from .markup import attribute, text
from .parts import Part

LONGEST_PREVIEW = 200_000  # characters; the question says if it leaves any out
_HINT = '<span class="squilla-hint">Keyboard: Alt+Shift+A</span>'


def _says(**message: object) -> str:
    return f'data-says="{attribute(json.dumps(message))}"'


def _box(label: str, says: str, extra: str = "", kind: str = "text") -> str:
    return f'<input type="{kind}" placeholder="{attribute(label)}" aria-label="{attribute(label)}" {says}{extra}>'


def turn_controls(*, takes_steering: bool) -> str:
    steer = _box("Steer…", _says(kind="steer"), ' title="Enter sends this to the model"') if takes_steering else ""
    stop = f'<button class="squilla-stop" {_says(kind="stop")}><span aria-hidden="true">■ </span>Stop</button>'
    return f'<span class="squilla-controls">{steer}{stop}</span>'


def question_with_buttons(number: int, question: Question, *, with_stop: bool = False) -> Part:
    def button(choice: Choice) -> str:
        says = _says(kind="answer", question=number, choice=choice.key)
        label = markup.label(choice.label) if question.is_markdown else text(choice.label)
        made = f'<button {says} title="{attribute(choice.hint)}">{label}</button>'
        return f"{made}<span>{text(choice.hint)}</span>" if question.is_list else made

    says = _says(kind="answer", question=number, choice=question.box_choice)
    controls, keys = [button(choice) for choice in question.choices], [choice.key for choice in question.choices]
    if question.box:  # it stands just before the button that sends it
        place = keys.index(question.box_choice) if question.box_choice else len(keys)
        controls.insert(place, _box(question.box, says))
    layout = "squilla-list" if question.is_list else "squilla-choices"
    stop = turn_controls(takes_steering=False) if with_stop else ""
    body = f'<div class="{layout}">{"".join(controls)}</div>'
    return _panel(number, question, _HINT + stop, body)


def question_to_type(number: int, question: Question, where: str, *, with_box: bool) -> Part:
    """Say that a typed answer is awaited. A page that has lost the input box offers this one in its place."""
    again = _box(
        question.typed.strip() or "Your answer", _says(kind="type"), kind="password" if question.is_secret else "text"
    )
    options = Preview(question.preface) if question.preface and not question.preview else None
    lost = f'<div class="squilla-lost">{_preview(options)}{again}</div>' if with_box else ""
    return _panel(number, question, "", drawing.remark(where) + lost)


def question_without_buttons(number: int, question: Question, where: str) -> Part:
    return _panel(number, question, "", drawing.remark(where))


def _preview(preview: Preview | None) -> str:
    if preview is None:
        return ""
    pictures = "".join(markup.picture(image.media_type, image.base64) for image in preview.images)
    shown = clip(preview.text, LONGEST_PREVIEW, ", which approving allows too")
    return markup.panel(markup.code(shown, preview.language) + pictures, "margin:6px 0")


def _title(question: Question) -> str:
    if question.is_markdown:
        return f'<div class="squilla-asked">{markup.markdown(question.title)}</div>'
    lines = question.preview.text.count("\n") + 1 if question.preview else 0
    size = drawing.dim(f" · {plural(lines, 'line')}") if lines > 10 else ""
    return f'<span style="white-space:pre-line"><b>{text(question.title)}</b>{size}</span>'


def _panel(number: int, question: Question, beside: str, body: str) -> Part:
    """Lay out a question. What it asks about comes before the way to answer, so that nobody answers it unseen."""
    head = f'<div style="{drawing.ROW};align-items:baseline">{_title(question)}{beside}</div>'
    style = f"{drawing.FRAME};border-left:3px solid {markup.AMBER}"
    name = attribute(question.title)
    group = f'class="squilla-question" role="group" aria-label="{name}" tabindex="-1" style="{style}"'
    return Part(f"question{number}", f"<div {group}>{head}{_preview(question.preview)}{body}</div>")
