"""What a task is, and the code that checks its answer."""

import json
import math
import re
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Expected:
    """All of what is given must be in the answer."""

    number: float | None = None  # to the digits that the answer gives, and at least within 1%
    name: str | None = None  # before any of the rivals
    rivals: tuple[str, ...] = ()
    text: str | None = None
    value: object = None  # of a typed answer
    frame: pd.DataFrame | None = None  # what `df` must be afterwards, whatever its index and its columns' order

    def is_met_by(self, answer, value, frame=None):
        if self.frame is not None:
            return _same_frame(frame, self.frame)
        if self.value is not None:
            return _same_value(value, self.value)
        named = re.search("|".join(map(re.escape, sorted(self.rivals, key=len, reverse=True))), answer)
        return (
            (self.number is None or any(_same_number(written, self.number) for written in _NUMBER.findall(answer)))
            and (self.name is None or (named is not None and named[0] == self.name))
            and (self.text is None or self.text in answer)
        )

    def as_json(self):
        if self.frame is not None:
            return {"frame": {"rows": len(self.frame), "columns": list(self.frame.columns)}}
        return {name: value for name, value in vars(self).items() if value not in (None, ())}


_NUMBER = re.compile(r"(?<![\w.-])-?\d+(?:,\d{3})*(?:\.\d+)?")


def _same_number(written, expected):
    given, decimals = float(written.replace(",", "")), len(written.partition(".")[2])
    if isinstance(expected, int):
        return given == expected
    last_digit = max(10.0**-decimals, 1e-6 * abs(expected))
    return abs(given - expected) <= min(last_digit, 0.01 * abs(expected))


def _same_value(value, expected):
    if isinstance(expected, float):
        return isinstance(value, int | float) and math.isclose(value, expected, rel_tol=0.005)
    return json.dumps(value, sort_keys=True) == json.dumps(expected, sort_keys=True)


def _same_frame(frame, expected):
    if not isinstance(frame, pd.DataFrame):
        return False
    frames = (each.reset_index(drop=True) for each in (frame, expected))
    try:
        pd.testing.assert_frame_equal(*frames, check_dtype=False, check_like=True, rtol=1e-4)
    except AssertionError:
        return False
    return True


@dataclass(frozen=True)
class Task:
    """`prompts` are asked in one conversation, and the last one's answer is checked."""

    name: str
    kind: str
    data: str
    prompts: tuple[str, ...]
    expected: Expected
    set_aside: bool = False  # not looked at while the prompt, tools and context are tuned
    failing_cell: str | None = None
    answer_type: str | None = None

    @property
    def first_cell(self):
        return f'import pandas as pd\ndf = pd.read_csv("{self.data}.csv")'


def top(series, with_number=True):
    return Expected(series.max().item() if with_number else None, series.idxmax(), tuple(series.index))


def number(value):
    return Expected(value.item() if hasattr(value, "item") else value)


def task(name, kind, data, prompts, expected, **more):
    return Task(name, kind, data, (prompts,) if isinstance(prompts, str) else prompts, expected, **more)
