"""Reads a map's items from an iterable or a table, and renders each as text for a model."""

import ast
import functools
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from ..runtime.results import plain, summary
from ..text import encodable, one_line
from ..types.errors import UsageError
from ..types.messages import Message
from .rows import Rendered

MAX_ITEMS = 100_000
MAX_TEXT = 200_000  # characters of one value
EXPRESSION = re.compile(r"\$`([^`\n]+)`")
EXPRESSION_OR_CODE = re.compile(rf"{EXPRESSION.pattern}|`[^`\n]*`")  # in `a$` and `b`, nothing is evaluated


class Row:
    """A row of a table. Its columns are `row.name` and `row["name"]`, whatever they are called."""

    __slots__ = ("__cells",)

    def __init__(self, cells: dict[Any, Any]) -> None:
        self.__cells = cells

    def __getitem__(self, column: Any) -> Any:
        if isinstance(column, list):
            return Row({name: self[name] for name in column})
        if column not in self.__cells:
            raise KeyError(f"there is no column {column!r}, only {one_line(', '.join(map(str, self.__cells)), 150)}")
        return self.__cells[column]

    def __getattr__(self, column: str) -> Any:
        if column.startswith(("__", "_Row__")):
            raise AttributeError(column)
        try:
            return self[column]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Each column's name and value, so that dict(row) has them all."""
        return iter(self.__cells.items())

    def __repr__(self) -> str:
        return as_text(self)


@dataclass(frozen=True)
class Items:
    """A map's items. `library` is "pandas" or "polars" if they came from one, and `index` is their pandas index."""

    values: Sequence[Any]
    library: str = ""
    index: Any = None

    @classmethod
    def of(cls, source: Any) -> "Items":
        kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
        if isinstance(source, str | bytes):
            raise UsageError("The items are one string, so each character would get a turn. Give a list of strings.")
        if isinstance(source, Mapping):
            raise UsageError("The items are a dict, so only its keys would be sent. Give its .values() or .items().")
        if kinds & {("polars", "LazyFrame"), ("dask", "DaskMethodsMixin")}:
            raise UsageError("The items have not been computed yet. Give their .collect() or .compute().")
        if not isinstance(source, Iterable):
            raise UsageError(f"The items must be a list, a table or another iterable, not {type(source).__name__}.")
        too_many = UsageError(f"There are over {MAX_ITEMS:,} items, or no end of them. Give a part at a time.")
        if (isinstance(source, range) and source[MAX_ITEMS:]) or (
            isinstance(source, Sized) and len(source) > MAX_ITEMS
        ):
            raise too_many
        if ("pandas", "DataFrame") in kinds:
            return cls(_pandas_rows(source), "pandas", source.index)  # type: ignore[attr-defined]
        if ("pandas", "Series") in kinds:
            return cls(cells_of(source), "pandas", source.index)  # type: ignore[attr-defined]
        if ("polars", "DataFrame") in kinds:
            return cls([Row(cells) for cells in source.to_dicts()], "polars")  # type: ignore[attr-defined]
        try:
            values = list(itertools.islice(source, MAX_ITEMS + 1))
        except Exception as error:
            raise UsageError(f"Reading the items failed: {one_line(summary(error), 200)}. Nothing was sent.") from error
        if len(values) > MAX_ITEMS:
            raise too_many
        return cls(values, "polars" if ("polars", "Series") in kinds else "")

    def name_of(self, position: int) -> str:
        """Return an item's label in its pandas index, or its position if it has none."""
        if self.index is None:
            return str(position)
        return self._names[position]

    @functools.cached_property
    def _names(self) -> list[str]:
        return [one_line(str(label), 40) for label in self.index.tolist()]

    def rendered(self, render: Callable[[Any], Message]) -> list[Rendered]:
        """Render every item's message. This happens before any is sent, so that a mistake costs nothing."""
        messages = []
        for position, item in enumerate(self.values):
            try:
                messages.append(_rendered(item, render))
            except UsageError as error:
                raise UsageError(f"At item {self.name_of(position)}: {error}") from None
        return messages


class _NotingCells(dict[Any, Any]):
    """A row's cells, which note those that are read by name."""

    def __init__(self, row: Row) -> None:
        super().__init__(iter(row))
        self.read: dict[Any, Any] = {}
        self.is_read_whole = False

    def __getitem__(self, column: Any) -> Any:
        self.read[column] = super().__getitem__(column)
        return self.read[column]

    def items(self) -> Any:
        self.is_read_whole = True
        return super().items()


def _rendered(item: Any, render: Callable[[Any], Message]) -> Rendered:
    if isinstance(item, Row):
        cells = _NotingCells(item)
        message = render(Row(cells))
        used = dict(dict.items(cells)) if cells.is_read_whole else cells.read
        return Rendered(message, {str(name): _shown(cell, message) for name, cell in used.items()})
    message = render(item)
    return Rendered(message, {"item": _shown(item, message)}, is_exact=isinstance(item, str | int | float))


def _shown(value: Any, message: Message) -> str:
    """Return a part of an item as text, or "" for a picture or an object that has none."""
    if isinstance(value, str):
        return value
    if message.images and not isinstance(value, int | float | os.PathLike):
        return ""
    try:
        return as_text(value)
    except UsageError:
        return ""


def cells_of(column: Any) -> list[Any]:
    """Return a pandas column as a list, with None for every kind of missing value."""
    return [None if missing else cell for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)]


def _pandas_rows(frame: Any) -> list[Row]:
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"The table has two columns named {twice!r}. Rename or drop one.")
    names, columns = list(frame.columns), [cells_of(column) for _, column in frame.items()]
    return [Row({name: cells[row] for name, cells in zip(names, columns, strict=True)}) for row in range(len(frame))]


def _jsonable(value: Any) -> Any:
    if isinstance(value, Row):
        return {str(name): cell for name, cell in value}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # a set's order changes on restart, and the item's key must not
    if hasattr(type(value), "to_csv"):  # str() would leave rows out
        return value.to_csv(lineterminator="\n")
    return value.tolist() if hasattr(type(value), "tolist") else plain(value)


def as_text(value: Any) -> str:
    """Return a whole value as text: a string as it is, a table as CSV, and the rest as JSON."""
    try:
        data = (
            value if value is None or isinstance(value, str | int | float | dict | list | tuple) else _jsonable(value)
        )
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, default=_jsonable)
    except Exception as error:
        raise UsageError(
            f"A {type(value).__name__} can't be sent as text ({one_line(summary(error), 100)}). Name a part of it."
        ) from None
    if len(text) > MAX_TEXT:
        raise UsageError(f"It has {len(text):,} characters, and the limit is {MAX_TEXT:,}. Cut it or split it.")
    return text


def mentions_item(expression: str) -> bool:
    try:
        return any(isinstance(node, ast.Name) and node.id == "item" for node in ast.walk(ast.parse(expression.strip())))
    except (SyntaxError, ValueError):
        return False


def with_item(prompt: str) -> str:
    """Return the prompt, with $`item` appended if none of its expressions uses the item."""
    placed = any(found[1] and mentions_item(found[1]) for found in EXPRESSION_OR_CODE.finditer(prompt))
    return prompt if placed else f"{prompt}\n\n$`item`"


def renderer(prompt: str | Callable[[Any], str]) -> Callable[[Any], Message]:
    """Return a function from item to message. A text prompt may come from data, so it can't run code."""

    def filled(item: Any) -> str:
        assert isinstance(template, str)
        return EXPRESSION_OR_CODE.sub(lambda found: _part(found[1], item) if found[1] else found[0], template)

    def render(item: Any) -> Message:
        try:
            text = template(item) if callable(template) else filled(item)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"The prompt failed: {one_line(summary(error), 200)}. Nothing was sent.") from error
        if not isinstance(text, str) or not text.strip():
            raise UsageError(f"The prompt must be some text, not {text!r:.60}. Nothing was sent.")
        return Message("user", encodable(text))

    template = prompt if callable(prompt) else with_item(prompt)
    return render


def _part(expression: str, item: Any) -> str:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name("item"):
                return item
            case ast.Attribute(inner, name) if not name.startswith("_"):
                return getattr(value(inner), name)
            case ast.Subscript(inner, key):
                return value(inner)[ast.literal_eval(key)]
        raise UsageError(
            f"$`{expression}` is more than the item or a part of it. For that, give a function as the prompt."
        )

    return as_text(value(ast.parse(expression.strip(), mode="eval").body))
