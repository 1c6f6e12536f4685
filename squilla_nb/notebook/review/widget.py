"""The kernel's end of the review view. All goes by messages, so a notebook that saves widgets' state gets no rows."""

import importlib.resources
from typing import Any

import anywidget

from ...mapping.labels.classes import name_of
from ...mapping.labels.review import Card, Review
from ...text import clip, one_line
from ...types.errors import UsageError

_STATIC = importlib.resources.files("squilla_nb.notebook.review") / "static"
_MIME = "application/vnd.jupyter.widget-view+json"


class ReviewWidget(anywidget.AnyWidget):
    """The page gets the whole sample at once, so the next row never waits for the kernel.

    The model's answers reach the page only when it asks for the disagreements.
    """

    _esm = (_STATIC / "review.js").read_text(encoding="utf-8")
    _css = (_STATIC / "review.css").read_text(encoding="utf-8")

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.on_msg(self._on_message)

    @property
    def bundle(self) -> dict[str, Any]:
        return {_MIME: {"version_major": 2, "version_minor": 0, "model_id": self.model_id}}

    def _on_message(self, _: object, message: dict[str, Any], buffers: object) -> None:
        try:
            answer = self._answer(message)
        except UsageError as error:
            answer = {"kind": "error", "text": str(error), "position": message.get("position")}
        self.send({**answer, "view": message.get("view")})

    def _answer(self, message: dict[str, Any]) -> dict[str, Any]:
        review = self._review
        if message["kind"] == "label":
            label = review.save(message["position"], str(message["label"]))
            return {"kind": "saved", "position": message["position"], "label": label}
        if message["kind"] == "disagreements":
            rows = [
                {"name": card.name, "text": one_line(card.text, 400), "label": card.label, "model": answer}
                for card, answer in review.disagreements()
            ]
            return {"kind": "disagreements", "rows": rows}
        classes = review.column.classes
        return {
            "kind": "sample",
            "file": review.path.name,
            "field": review.column.field,
            "prompt": clip(review.prompt, 50_000),
            "classes": list(dict.fromkeys(map(name_of, classes.values))),
            "isOpen": classes.open_type is not None,
            "cards": list(map(_as_json, review.cards())),
        }


def _as_json(card: Card) -> dict[str, Any]:
    pictures = [f"data:{image.media_type};base64,{image.base64}" for image in card.pictures]
    return {"position": card.position, "name": card.name, "text": card.text, "pictures": pictures, "label": card.label}
