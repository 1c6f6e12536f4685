"""Tells a small model what a person would look at next. It draws only on what the model has been sent already."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_FRAME_OR_COLUMN = re.compile(r"^- (\w+): (\S+)|^    ('[^'\n]*') (\w+)(.*)$", re.MULTILINE)
_SAMPLES = re.compile(r", such as ([^;]*)")
_AMOUNT = re.compile(r"-?[$€£¥]?-?([1-9]\d{0,2}(,\d{3})+|[1-9]\d*|0)(\.\d+)?( ?%| [A-Za-z°/]{1,7})?")
_MOST_COLUMNS = 30  # that a hint names

_ADVICE = [
    (r"ModuleNotFoundError", "That library is not installed. Don't install it: use one that is."),
    (r"KeyError: -?\d+$", "[] looks up a label. For a position, use .iloc[]."),
    (r"ValueError: The truth value of", "Combine conditions with & or |, each in its own parentheses."),
    (r"AttributeError: Can only use \.dt", "That column is not of dates. Convert it with pd.to_datetime first."),
    (r"AttributeError: Can only use \.str", "That column is not text, so it needs no .str."),
    (r"AttributeError: '(numpy\.)?(float|int|bool)\d*' object", "That value is one number already. Print it."),
    (r"IndexError: (single positional|index 0 is out)|ValueError: attempt to get arg", "No row matched the filter."),
]  # fmt: skip
_NOTHING = re.compile(r"(np\.float64\()?nan\)?|Empty DataFrame\n.*\n.*|Series\(\[\].*")
_ABOUT_TEXT = re.compile(r"string dtype|could not convert|Unable to parse string|'str'|dtype=str|invalid literal", re.I)


@dataclass(frozen=True)
class ListedColumn:
    """A column of a pandas frame, as a <kernel> block lists it. Its `name` is in quotes."""

    frame: str
    name: str
    dtype: str
    about: str

    @property
    def conversion(self) -> str:
        """The code that reads this column's text as the dates or numbers that it holds, or ""."""
        cells = f"{self.frame}[{self.name}]"
        if "dates stored as text" in self.about:
            return f"pd.to_datetime({cells})"
        if self.texts and all(map(_AMOUNT.fullmatch, self.texts)):
            return f"pd.to_numeric({cells}.str.replace(r'[^\\d.-]', '', regex=True), errors='coerce')"
        return ""

    @property
    def texts(self) -> list[str]:
        """Its sample values that are text."""
        samples = _SAMPLES.match(self.about)
        return re.findall(r"'([^']*)'", samples[1]) if samples else []


def columns_in(text: str) -> Iterator[ListedColumn]:
    frame = ""
    for variable, kind, name, dtype, about in _FRAME_OR_COLUMN.findall(text.partition("</kernel>")[0]):
        if variable:
            frame = variable if kind == "pandas.DataFrame," else ""
        elif frame:
            yield ListedColumn(frame, name, dtype, about)


def with_conversions(text: str) -> str:
    """Return a prompt whose <kernel> block says how to read each column that holds numbers or dates as text."""
    lines = [f"{column.name} is text. To compute with it: {column.conversion}\n" for column in _to_convert(text)]
    return text.replace("</kernel>", f"{''.join(lines)}</kernel>", 1)


def _to_convert(text: str) -> list[ListedColumn]:
    return [column for column in columns_in(text) if column.conversion][:3]


def hint_for(error: str, code: str, columns: Sequence[ListedColumn]) -> str:
    """Return advice on the error that some code has raised, or ""."""
    headline = error.partition("\n")[0]
    if advice := next((advice for pattern, advice in _ADVICE if re.match(pattern, headline)), None):
        return advice
    if headline.startswith("NameError") and columns:
        return f"The frames are: {', '.join(dict.fromkeys(column.frame for column in columns))}."
    used = [column for column in columns if re.search(rf"\b{column.frame}\b", code)]
    if re.match(r"KeyError|AttributeError: 'DataFrame' object", headline) and used:
        names = [column.name for column in used if column.frame == used[0].frame]
        more = ", …" if len(names) > _MOST_COLUMNS else ""
        return f"The columns of {used[0].frame} are {', '.join(names[:_MOST_COLUMNS])}{more}."
    named = [column for column in used if column.name.strip("'") in code]
    if _ABOUT_TEXT.search(headline) and (texts := [column for column in named if column.conversion]):
        return " ".join(f"{column.name} is text: use {column.conversion}." for column in texts)
    if "support operation" in headline or "reduction" in headline:
        return "A column of text can be a filter or a key of groupby, but has no mean or sum."
    if headline.startswith("TypeError") and named:
        return f"As given, {', '.join(f'{column.name} is {column.dtype}' for column in named[:5])}."
    return ""


def hint_on_output(output: str, code: str) -> str:
    """Return advice on an output that is seldom what was wanted, or ""."""
    if output.rstrip().endswith("dtype: bool"):
        mask = re.sub(r"^print\((.*)\)$", r"\1", code.strip().rpartition("\n")[2])
        return f"That is True or False for each row. To count the True ones: print(({mask}).sum())"
    return "Nothing was left. Check the filter and the types." if _NOTHING.fullmatch(output.strip()) else ""
