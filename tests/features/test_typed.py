import dataclasses
import datetime
from typing import Literal

import pydantic
import pytest
from support.server import delta, events
from support.turns import scripted, served

from squilla_nb import errors
from squilla_nb.testing import call


class Paper(pydantic.BaseModel):
    title: str
    year: int


@dataclasses.dataclass
class Site:
    name: str
    opened: datetime.date


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (Paper, '{"title": "A", "year": 2020}', Paper(title="A", year=2020)),
        (list[Paper], 'Here:\n```json\n[{"title": "```", "year": 1}]\n```', [Paper(title="```", year=1)]),
        (Site, '```\n{"name": "B", "opened": "2020-01-02"}\n```', Site("B", datetime.date(2020, 1, 2))),
        (Literal["yes", "no"], '"yes"', "yes"),
        (Literal["yes", "no"], "no", "no"),
        (int, "0", 0),
        (bool, "false", False),
        (int | None, "null", None),
        (str, "42", "42"),
        (str, "plain words", "plain words"),
        (dict[str, float], '{"a": 1}', {"a": 1.0}),
    ],
)
def test_a_final_reply_that_is_json_fenced_or_not_becomes_the_value(kind, reply, value):
    turn = scripted([reply]).run_sync("go", output_type=kind)
    assert (turn.value, type(turn.value), turn.text) == (value, type(value), reply)


def test_the_model_gets_the_schema_and_then_the_validation_error(server):
    server.script([("one", {})], '{"title": "A"}', "Sorry.", '{"title": "A", "year": 1}')

    def one():
        return 1

    assert served(server, [one]).run_sync("go", output_type=Paper).value.year == 1
    prompt, missing, not_json = server.said("user")
    assert (
        '"required": ["title", "year"]' in prompt and "year: Field required" in missing and "Invalid JSON" in not_json
    )


def test_after_two_corrections_the_turn_fails(server):
    server.otherwise = "many"
    with pytest.raises(errors.InvalidOutput, match="no valid int in 3 tries") as caught:
        served(server).run_sync("go", output_type=int)
    assert (len(server.requests), caught.value.turn.status, caught.value.turn.value) == (3, "failed", None)


def test_a_turn_that_a_guardrail_ends_has_no_value():
    with pytest.raises(errors.InvalidOutput, match="guardrail"):
        scripted([[call("nonesuch")]] * 9).run_sync("go", output_type=int)


@pytest.mark.parametrize("kind", [pytest.MonkeyPatch, "int", [int]], ids=range(3))
def test_a_type_that_json_cannot_hold_fails_before_any_request(server, kind):
    with pytest.raises(errors.UsageError, match="Use a plain type"):
        served(server).run_sync("go", output_type=kind)
    assert not server.requests


def test_the_magic_binds_the_value_or_leaves_the_name_untouched(kernel, server):
    server.script("perhaps", '["a b"]')
    cell = kernel.run("%agent --type list[Literal['a b', 'c']] --out x go")
    assert kernel.value("x") == ["a b"] and "perhaps" not in cell.text
    cell = kernel.attempt("%agent --type int -o x go")
    assert cell.error.startswith("InvalidOutput") and "\n" not in cell.error and kernel.value("x") == ["a b"]
    assert 'Did you mean "list"' in kernel.attempt("%agent --type lst[int] go").error


@pytest.mark.parametrize(("kind", "fragment"), [(str, "The pati"), (int, "12"), (Literal["no", "none"], "no")])
async def test_a_reply_that_was_cut_off_is_no_value(server, kind, fragment):
    server.script(events(delta(content=fragment), delta("length"), "[DONE]"))
    with pytest.raises(errors.InvalidOutput, match=r"cut the reply off \(length\).*max_tokens"):
        await served(server).run("go", output_type=kind)
    assert len(server.requests) == 1
