"""Follows the tutorial in real JupyterLab on local:small: python -m scripts.tutorial

It saves the tutorial's notebook, its pictures and the README's moving picture. It allows the model's code unread.
A real model answers differently each time, so read the result, and make docs/tutorial.md agree with it.
"""

import io
import re
from pathlib import Path

from PIL import Image

from tests.support.lab import Lab

from .record import opened_afresh, run_cell, save

NAME = "tutorial.ipynb"
PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
WINDOW = {"width": 960, "height": 1000}
MOST_FRAMES = 60


class Film:
    """A time-lapse of one cell, with a frame each time that its words change."""

    def __init__(self, lab: Lab, index: int) -> None:
        self._lab, self._index = lab, index
        self._frames: list[tuple[Image.Image, int]] = []  # each with its milliseconds
        self._words = ""

    def watch(self) -> None:
        words = re.sub(r"[\d.]+ ?(s|min)\b", "", self._lab.output(self._index).text_content() or "")
        if words != self._words:
            self._words = words
            self.shoot(2500 if is_asking(self._lab, self._index) else 120)

    def shoot(self, milliseconds: int) -> None:
        cell = self._lab.cell(self._index)
        cell.evaluate("cell => cell.scrollIntoView({block: 'start'})")
        shot = self._lab.page.screenshot(clip=cell.bounding_box())
        self._frames.append((Image.open(io.BytesIO(shot)), milliseconds))

    def save(self, path: Path) -> None:
        step = len(self._frames) // MOST_FRAMES + 1
        kept = [(frame, time) for at, (frame, time) in enumerate(self._frames) if at % step == 0 or time > 500]
        kept.insert(0, (kept[-1][0], 1000))  # a viewer that doesn't animate shows the first frame
        size = max(frame.width for frame, _ in kept), max(frame.height for frame, _ in kept)
        first, *rest = [padded(frame, size).quantize(255, Image.Quantize.FASTOCTREE) for frame, _ in kept]
        first.save(path, save_all=True, append_images=rest, duration=[time for _, time in kept], loop=0)


def padded(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    canvas = Image.new("RGB", size, "white")
    canvas.paste(picture)
    return canvas


def is_asking(lab: Lab, index: int) -> bool:
    return lab.output(index).locator(".squilla-question button:enabled").count() > 0


def photograph(lab: Lab, index: int, name: str) -> None:
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(1000)
    lab.cell(index).screenshot(path=PICTURES / f"{name}.png")


def cell_with(lab: Lab, words: str) -> int:
    return next(index for index, source in enumerate(lab.sources()) if words in source)


def ask(lab: Lab) -> None:
    """Run each cell once, on the real model."""
    run_cell(lab, cell_with(lab, "%load_ext"))
    run_cell(lab, cell_with(lab, "load_penguins()"))

    means = cell_with(lab, "what is the mean")
    run_cell(lab, means)
    photograph(lab, means, "answer")
    column = cell_with(lab, "Add a column")
    run_cell(lab, column, lambda: photograph(lab, column, "approval") if is_asking(lab, column) else None)
    photograph(lab, column, "code")

    plot = cell_with(lab, "scatter")
    film = Film(lab, plot)
    lab.select(plot)
    film.shoot(1500)
    run_cell(lab, plot, film.watch)
    photograph(lab, plot, "plot")
    film.shoot(5000)
    film.save(PICTURES / "turn.gif")

    run_cell(lab, cell_with(lab, "--out r"))
    run_cell(lab, cell_with(lab, "variance"))


def refresh(lab: Lab) -> None:
    """Change the data, and renew the first answer."""
    loading, means = cell_with(lab, "load_penguins()"), cell_with(lab, "what is the mean")
    lab.run(loading, lab.sources()[loading].replace("load_penguins()", "load_penguins().dropna()"))
    button = lab.cell(means).get_by_role("button", name="Refresh")
    button.wait_for()
    photograph(lab, means, "outdated")
    button.click()
    dialog = lab.page.get_by_role("dialog", name="Refresh")
    dialog.screenshot(path=PICTURES / "refresh.png")
    for box in dialog.get_by_role("checkbox").all()[1:]:
        box.uncheck()
    dialog.get_by_role("button", name="Run 1 cell").click()
    lab.output(means).get_by_text("Renewed").wait_for(timeout=1_800_000)
    photograph(lab, means, "renewed")


def main() -> None:
    with opened_afresh(NAME) as lab:
        lab.page.set_viewport_size(WINDOW)
        lab.page.add_style_tag(content=".jp-cell-toolbar { display: none !important }")
        ask(lab)
        save(lab, NAME)
        refresh(lab)


if __name__ == "__main__":
    main()
