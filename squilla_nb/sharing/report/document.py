"""Decides what a report holds. Everything is built anew from what the notebook shows, so nothing else can slip in."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import bs4
import yaml

from ...features.masking import Masker
from ...notebook import flags
from ...notebook.project import up_to_the_root
from ...text import one_line, visible
from ...text.answers import TOP_HEADING, answer_as_markdown
from ...text.inert import fenced, inert, literal, quoted
from ...text.outputs import joined
from ..check import Finding, private_in, unfit_turns
from ..contents import display_contents
from ..notebook_file import SavedCell, SavedNotebook, as_object
from ..secrets import masker_for
from ..sources import commands, users_code
from ..turns import SavedTurn, turns_of
from .account import account
from .outputs import PLOTLY, Bundle, for_readers, html_bundle, is_interactive
from .prose import authors_markdown

Role = Literal["prose", "question", "answer", "code", "output", "account"]
_FOLDED = "squilla_folded"  # in the metadata of an output that a later one has replaced
_OPTION = re.compile(r"^#\| *(include|output|echo): *false *$", re.MULTILINE)
_AS_TAG = {"include": "remove-cell", "output": "remove-output", "echo": "remove-input"}
_VALUE = re.compile(r"\$`([^`\n]+)`")


class UnfitNotebook(Exception):
    """The notebook has stale, failed or unanswered turns, or shows people's data. The message names each on a line."""


@dataclass(frozen=True)
class Block:
    """A piece of a report. An output has a `bundle`; the `text` of the others is Markdown, or code."""

    role: Role
    text: str = ""
    bundle: Bundle = field(default_factory=dict)
    cell: int = 0


@dataclass(frozen=True)
class Report:
    title: str  # Markdown, as the byline is
    byline: dict[str, str]  # any of a subtitle, an author and a date
    blocks: list[Block]
    warnings: list[str]


def document_of(notebook: SavedNotebook, *, with_code: bool = False) -> Report:
    """Return the report. Raises UnfitNotebook, or UsageError if a record can't be read."""
    turns = turns_of(notebook)
    masker = masker_for(notebook)
    wanted = [turn for turn in turns if _hidden(turn.cell).isdisjoint({"remove-cell", "remove-output"})]
    if unfit := [finding.line(notebook.path) for finding in unfit_turns(wanted, masker)]:
        ending = 'No report was made. To leave a turn out of it, tag its cell "remove-cell".'
        raise UnfitNotebook("\n".join([*unfit, ending]))
    builder = _Builder(notebook, turns, masker, with_code)
    by_cell = {cell: list(builder.blocks(cell)) for cell in notebook.cells}
    if people := [found for cell, blocks in by_cell.items() for found in _people_in(cell, blocks, masker)]:
        ending = 'No report was made. To leave an output out of it, tag its cell "remove-output".'
        raise UnfitNotebook("\n".join([*(finding.line(notebook.path) for finding in people), ending]))
    blocks = [block for own in by_cell.values() for block in own]
    shown = [turn for turn in wanted if turn.standing == "answered"]
    blocks.append(Block("account", masker(account(turns, shown, notebook.cells))))
    byline = {name: masker(value) for name, value in _front_matter(notebook).items()}
    title = byline.pop("title", "")
    if heading := not title and blocks[0].role == "prose" and re.match(r"# +(.+?)[ #]*(?:\n|$)", blocks[0].text):
        title = heading[1]
        blocks[0] = Block("prose", blocks[0].text[heading.end() :].strip())
    blocks = [block for block in blocks if block.text or block.bundle]
    return Report(title or literal(notebook.path.stem), byline, blocks, list(dict.fromkeys(builder.warnings)))


def _people_in(cell: SavedCell, blocks: Sequence[Block], masker: Masker) -> list[Finding]:
    """Return a finding if the report would show people's data in this cell's outputs or answers."""
    bundles = [block.bundle or {"text/markdown": block.text} for block in blocks if block.role in ("output", "answer")]
    contents = (content for bundle in bundles for content in display_contents(bundle))
    return [finding for finding in private_in(cell, contents, masker) if finding.kind == "people"]


def _hidden(cell: SavedCell) -> set[str]:
    """Return the cell's tags, with Quarto's options as the tags that Jupyter Book has for them."""
    return {tag.replace("_", "-") for tag in cell.tags} | {_AS_TAG[name] for name in _OPTION.findall(cell.source)}


def _is_front_matter(cell: SavedCell) -> bool:
    return cell.number == 1 and cell.kind != "code" and bool(re.fullmatch(r"(?s)---\n\w+:.*\n---\s*", cell.source))


def _front_matter(notebook: SavedNotebook) -> dict[str, str]:
    """Return the title and byline that a first cell gives in Quarto's way."""
    fields = {}
    if notebook.cells and _is_front_matter(notebook.cells[0]):
        with contextlib.suppress(yaml.YAMLError):  # it is not ours, and a report can do without it
            fields = as_object(yaml.load(notebook.cells[0].source.strip().strip("-"), yaml.BaseLoader))
    found = {name: fields.get(name) for name in ("title", "subtitle", "author", "date")}
    if isinstance(authors := found["author"], list):
        names = (as_object(author).get("name", author) for author in authors)
        found["author"] = ", ".join(name for name in names if isinstance(name, str))
    return {name: literal(value) for name, value in found.items() if isinstance(value, str) and value}


class _Builder:
    """Makes each cell's blocks, and gathers warnings for the author."""

    def __init__(self, notebook: SavedNotebook, turns: Sequence[SavedTurn], masker: Masker, with_code: bool) -> None:
        self.warnings: list[str] = []
        self._folder = notebook.path.absolute().parent
        self._root = up_to_the_root(self._folder)[-1]
        self._parameters = _parameters(notebook)
        self._masker = masker
        self._with_code = with_code
        self._number = 0
        self._sources = "\n".join(cell.source for cell in notebook.cells if cell.kind == "code")
        self._turns: defaultdict[SavedCell, list[SavedTurn]] = defaultdict(list)
        for turn in turns:
            self._turns[turn.cell].append(turn)

    def blocks(self, cell: SavedCell) -> Iterator[Block]:
        self._number = cell.number
        hidden = _hidden(cell)
        if "remove-cell" in hidden or _is_front_matter(cell):
            return
        if cell.kind == "markdown" and (text := self._prose(cell)):
            yield Block("prose", text)
        if cell.kind != "code":
            return
        shows_code = self._with_code and "remove-input" not in hidden
        if shows_code and (code := self._mask(users_code(cell.source))).strip():
            yield Block("code", visible(code))
        if "remove-output" not in hidden and not re.search(r"(?m)^%squilla serve\b", cell.source):
            yield from self._outputs(cell, shows_code)

    def _warn(self, message: str) -> None:
        self.warnings.append(f"cell {self._number}: {message}")

    def _mask(self, text: str) -> str:
        masked = self._masker(text)
        if masked != text:
            self._warn("what looks like a secret is masked in the report. It is still in the notebook.")
        return masked

    def _prose(self, cell: SavedCell) -> str:
        if cell.mark.get("turn"):  # a model wrote it
            return inert(self._mask(cell.source))
        text, missing = authors_markdown(cell, self._folder, self._root, self._mask)
        for name in missing:
            name = visible(one_line(self._masker(name), 80))
            self._warn(f"the picture {name} is not in the report. Only attachments and the project's files can be.")
        return text

    def _outputs(self, cell: SavedCell, shows_code: bool) -> Iterator[Block]:
        """Yield the cell's turns and its other outputs. The displays that follow a turn are taken to be its own."""
        turns = {turn.position: turn for turn in self._turns[cell]}
        is_undone = any(turn.standing == "undone" and turn.position is None for turn in turns.values())
        has_own_code = bool(re.sub(r"(?m)^\s*#.*", "", users_code(cell.source)).strip())
        has_commands = bool(commands(cell.source))
        for position, output in enumerate(_with_streams_joined(cell)):
            is_printed = output["output_type"] in ("stream", "error")
            if turn := turns.get(position):
                is_undone = turn.standing == "undone"
                yield from () if is_undone else self._turn(turn, shows_code)
            elif is_printed and (has_commands or not has_own_code):  # ours, which may quote calls and undone turns
                if has_own_code and "print(" in cell.source:
                    self._warn("what it printed is left out, as it also has a %squilla command. Split the cell.")
            elif is_printed or not (is_undone or output["metadata"].get(_FOLDED)):
                yield from self._output(output)

    def _output(self, output: Bundle) -> Iterator[Block]:
        bundle = for_readers(output, self._mask)
        if output["output_type"] == "error":
            self._warn("it ended in an error, which the report shows.")
        if is_interactive(output) and PLOTLY not in bundle:
            self._warn("an interactive chart or widget is left out. Show it as a picture to include it.")
        yield Block("output", bundle=bundle, cell=self._number)

    def _turn(self, turn: SavedTurn, shows_code: bool) -> Iterator[Block]:
        assert turn.output
        prompt = _VALUE.sub(lambda found: self._parameters.get(found[1], f"`{found[1]}`"), turn.magic.prompt)
        yield Block("question", quoted(inert(self._mask(prompt), top_heading=TOP_HEADING)))
        if shows_code:
            code = "\n".join(code for code in turn.code() if turn.has_code_in_its_cell or code not in self._sources)
            yield Block("code", visible(self._mask(code)))
        answer = self._mask(turn.output.answer)
        if turn.output.map_counts:
            counts = literal(f"Asked of each item: {turn.output.map_counts}.")
            yield Block("answer", f"{counts}\n\n{fenced(visible(answer), 'text')}" if answer else counts)
        else:
            yield Block("answer", answer_as_markdown(answer, turn.output.unsourced))
        if flags.BACKGROUND in turn.magic.flags:
            yield Block("output", bundle=html_bundle(_displays_within(turn.output.html), self._mask))


def _with_streams_joined(cell: SavedCell) -> list[Bundle]:
    """Return the outputs, each in its place, with a run of prints gathered in the first. A print may come in parts."""
    outputs = [dict(output) for output in cell.outputs]
    first = None
    for output in outputs:
        if output["output_type"] != "stream":
            first = None
        elif output.get("name") == "stdout" and first is None:
            first = output
            first["text"] = [joined(output.get("text"))]
        elif output.get("name") == "stdout" and first is not None:
            first["text"].append(joined(output.pop("text", "")))
    return outputs


def _displays_within(page: str) -> str:
    """Return the final tables and figures of a background turn, which its own HTML ends with."""
    answer = bs4.BeautifulSoup(page, "html.parser").find(class_="squilla-answer", recursive=False)
    after = answer.find_next_siblings() if isinstance(answer, bs4.Tag) else []
    for part in after:
        for earlier in part.find_all("details", recursive=False):
            earlier.decompose()
    return "".join(str(part) for part in after if part.find(["img", "table"]))


def _parameters(notebook: SavedNotebook) -> dict[str, str]:
    """Return the values that papermill was given, for the names that no later cell sets."""
    given = as_object(as_object(notebook.metadata.get("papermill")).get("parameters"))
    others = (cell for cell in notebook.cells if {"parameters", "injected-parameters"}.isdisjoint(cell.tags))
    code = "\n".join(users_code(cell.source) for cell in others if cell.kind == "code")
    simple = {name: str(value) for name, value in given.items() if isinstance(value, str | int | float)}
    is_set = r"(?m)^[\w ,]*\b{0}\b[\w ,]*[-+*/]?=(?!=)|\b(?:for|as) {0}\b"
    return {name: value for name, value in simple.items() if not re.search(is_set.format(re.escape(name)), code)}
