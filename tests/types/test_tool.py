import asyncio
import dataclasses
import datetime
import functools
import json
import pathlib
import threading
from typing import Annotated, Literal

import numpy
import pandas
import pydantic
import pytest
from support.turns import calls_of, served

from squilla_nb import errors, tool
from squilla_nb.testing import call


def offered(server, function):
    served(server, [function]).run_sync("?")
    return server.requests[-1]["tools"][0]["function"]


@pytest.mark.parametrize(
    "docstring",
    [
        "Find papers.\n\nArgs:\n    title: Words in\n        the title.\n",
        "Find papers.\n\nParameters\n----------\ntitle : str\n    Words in the title.\n",
        "Find papers.\n\n:param title: Words in the title.\n",
    ],
)
def test_the_schema_comes_from_the_signature_and_docstring(server, docstring):
    def find(title: str, sort: "Literal['new', 'old']" = "new", most: Annotated[int, pydantic.Field(gt=0)] = 5): ...

    find.__doc__ = docstring
    assert offered(server, find) == {
        "name": "find",
        "description": "Find papers.",
        "parameters": {
            "type": "object",
            "required": ["title"],
            "properties": {
                "title": {"type": "string", "description": "Words in the title."},
                "sort": {"type": "string", "enum": ["new", "old"], "default": "new"},
                "most": {"type": "integer", "exclusiveMinimum": 0, "default": 5},
            },
        },
    }


@dataclasses.dataclass
class Point:
    x: float
    when: datetime.date


def test_arguments_arrive_as_their_types_whatever_their_names_and_kinds():
    def take(point: Point, /, _id: int, schema: str, *rest, p0=7, frame: pandas.DataFrame = None, **more):
        return repr((point.when.year, _id, schema, p0, frame, more))

    (made,) = calls_of([call("take", point={"x": 1, "when": "2020-02-03"}, _id="4", schema=5, z=1)], [take])
    assert made.result == "(2020, 4, '5', 7, None, {'z': 1})"


def test_methods_partials_and_callable_objects_are_tools():
    class Lab:
        @tool(concurrency="safe")
        def weigh(self, grams: int):
            return grams * 2

        async def __call__(self):
            return "called"

    def power(base: int, exponent: int):
        return base**exponent

    def wrapped():
        return asyncio.sleep(0, "awaited")

    tools = [Lab().weigh, Lab(), functools.partial(power, 2), wrapped]
    made = calls_of([call("weigh", grams=2), call("Lab"), call("power", exponent=3), call("wrapped")], tools)
    assert [item.result for item in made] == ["4", "called", "8", "awaited"]


def test_a_tool_can_still_be_called_and_its_name_and_concurrency_are_read_only():
    @tool(key="x")
    def double(x):
        return 2 * x

    assert (double(4), double.name, double.concurrency) == (8, "double", "keyed")
    assert tool(lambda: 1, name="one").concurrency == "mutex"
    for name in ("name", "concurrency"):
        with pytest.raises(AttributeError):
            setattr(double, name, "other")


def test_a_wrong_call_says_how_to_mend_it():
    def scale(factor: float, unit: str = "m"): ...

    unknown, wrong = calls_of([call("scael"), call("scale", factor="big", units="m")], [scale])
    assert 'Did you mean "scale"?' in unknown.result
    assert all(words in wrong.result for words in ["factor: Input should be", "units: Extra", "scale(factor, [unit])"])
    assert (unknown.status, wrong.status, wrong.started) == ("error", "error", None)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"é": [1, None]}, '{"é": [1, null]}'),
        (Point(1, datetime.date(2020, 1, 2)), '{"x": 1, "when": "2020-01-02"}'),
        ({"n": numpy.int64(3), "a": numpy.arange(2)}, '{"n": 3, "a": [0, 1]}'),
        ({datetime.date(2020, 1, 2): pathlib.PurePosixPath("a/b")}, '{"2020-01-02": "a/b"}'),
        (pandas.DataFrame({"a": [1]}), "a\n1\n[1 row × 1 column as CSV; whole]"),
        (None, "(no output)"),
        (0, "0"),
        ("lone \ud800", "lone \ufffd"),
    ],
    ids=ascii,
)
def test_a_value_reaches_the_model_as_text(value, text):
    assert calls_of([call("give")], [tool(lambda: value, name="give")])[0].result == text


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no")


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize("value", [object(), LOOP, Unprintable(), {"a": threading.Lock()}, b"\xff"], ids=range(5))
def test_a_value_that_cannot_be_sent_fails_its_call_alone(value):
    tools = [tool(lambda: value, name="bad", concurrency="safe"), tool(lambda: 1, name="good", concurrency="safe")]
    bad, good = calls_of([call("bad"), call("good")], tools)
    assert (bad.status, good.status) == ("error", "ok")
    assert "can't be sent" in bad.result


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, StopIteration])
@pytest.mark.parametrize("place", ["thread", "kernel", "coroutine"])
def test_a_tool_that_raises_an_exit_or_a_cancellation_itself_fails_alone(error, place):
    def plain():
        raise error

    async def coroutine():
        plain()

    bad = tool(coroutine, name="bad") if place == "coroutine" else tool(plain, name="bad", run_in=place)
    failed, good = calls_of([call("bad"), call("good")], [bad, tool(lambda: 1, name="good")])
    assert (failed.status, good.status) == ("error", "ok")
    assert error.__name__ in failed.result


def test_an_error_shows_the_tools_own_lines_and_none_of_ours():
    def parse():
        json.loads("{")

    (made,) = calls_of([call("parse")], [parse])
    assert made.result.startswith("JSONDecodeError")
    assert 'json.loads("{")' in made.result
    assert "squilla_nb/core" not in made.result


def needs_frame(frame: pandas.DataFrame): ...


def one(path: str): ...


def many():
    yield 1


@pytest.mark.parametrize(
    ("function", "options", "says"),
    [
        (needs_frame, {}, '"frame" of needs_frame'),
        (lambda: 1, {}, "name="),
        (many, {}, "generator"),
        ("safe", {}, "must be a function"),
        (one, {"concurency": "safe"}, 'Did you mean "concurrency"'),
        (one, {"concurrency": "parallel"}, '"safe" or "mutex"'),
        (one, {"key": "pth"}, 'Did you mean "path"'),
        (one, {"key": "path", "concurrency": "mutex"}, "Drop either"),
        (one, {"concurrency": "safe", "limit": 2}, "go together"),
        (one, {"concurrency": "safe", "group": "g", "limit": 0}, "1 or more"),
        (one, {"timeout": 0}, "above 0"),
        (one, {"run_in": "gpu"}, "run_in must be"),
    ],
)
def test_a_bad_declaration_says_what_to_do(function, options, says):
    with pytest.raises(errors.UsageError, match=says):
        tool(function, **options)


def test_what_is_sent_of_a_schema_leaves_out_only_what_a_model_assumes():
    def search(text: str, site: str | None = None, most: int | None = 5, exact: bool = False, start: int = 0): ...

    assert tool(search).portable_schema == {
        "type": "object",
        "required": ["text"],
        "properties": {
            "text": {"type": "string"},
            "site": {"type": "string"},
            "most": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 5},
            "exact": {"type": "boolean"},
            "start": {"type": "integer", "default": 0},
        },
    }
