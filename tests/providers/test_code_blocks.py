"""A small model's fenced block is read as a call. The replies here are scripted."""

import json

import pytest

from squilla_nb.providers.quirks.code_blocks import in_blocks, with_block_as_call
from squilla_nb.providers.quirks.copying import as_printed
from squilla_nb.providers.quirks.profile import Profile
from squilla_nb.types.messages import CallRequest, Message
from squilla_nb.types.model import CodeBlocks, Reply, Request

ASKED = [Message("user", "How many?")]
RAN = [
    *ASKED,
    Message("assistant", "", (CallRequest("1", "run_python", {"code": "print(len(df))"}),)),
    Message("tool", "344\n", call_id="1", name="run_python"),
]


class Exchange:
    """Streams a reply letter by letter, and ends it at the stop text as a server does, if it `stops`."""

    def __init__(self, written, *, stops=True, truncated=False):
        self.written, self.stops, self.truncated = written, stops, truncated
        self.sent, self.prose, self.arguments = [], "", ""

    async def ask(self, request, on_text):
        self.sent.append(request)
        text = self.written.partition(request.stop)[0] if request.stop and self.stops else self.written
        for letter in text:
            on_text(letter)
        return Reply(text, truncated=self.truncated)

    async def reply(self, messages=ASKED, schema=None, profile=None, **terms):
        def on_text(text, *, reasoning=False):
            self.prose += text

        def on_arguments(index, name, text):
            self.arguments += text

        blocks = CodeBlocks("run_python", lambda code: {"code": code}, **terms)
        request = Request("", messages, (), answer_schema=schema, on_arguments=on_arguments, code_blocks=blocks)
        return await with_block_as_call(profile or Profile(), self.ask, request, on_text)


@pytest.mark.parametrize("stops", [True, False])
@pytest.mark.parametrize(
    ("written", "prose", "code"),
    [
        ('```python\nprint("a\\n")\n```', "", 'print("a\\n")'),
        ("Let me count.\n\n```py\nx = 1\nx\n```\nOutput:\n7\nSo it is 7.", "Let me count.", "x = 1\nx"),
        ("```python\nfirst()\n```\nThen:\n```python\nsecond()\n```", "", "first()"),
        ("\nn = len(df)\nprint(n)", "", "n = len(df)\nprint(n)"),
        ("```python\nnever_closed()", "", "never_closed()"),
        ("```python\nclosed_on_its_line()```", "", "closed_on_its_line()"),
        ("1. Count:\n   ```Python\n   if a:\n       b()\n   ```", "1. Count:", "if a:\n    b()"),
        ("Like so:\n```\nprint(1)\n```", "Like so:", "print(1)"),
        ("```text\na table\n```\nNow:\n```python\nf()\n```", "```text\na table\n```\nNow:", "f()"),
    ],
)
async def test_the_first_block_is_the_call_and_what_follows_is_dropped(written, prose, code, stops):
    reply = await Exchange(written, stops=stops).reply()
    assert (reply.text, reply.calls) == (prose, (CallRequest("", "run_python", {"code": code}),))


@pytest.mark.parametrize(
    ("written", "words"), [("```bash\npip install x\n```", "is bash"), ("```python\n\n```", "is empty")]
)
async def test_another_language_or_no_code_is_a_call_that_fails(written, words):
    (call,) = (await Exchange(written).reply()).calls
    assert words in call.fault


@pytest.mark.parametrize(("written", "is_cut"), [("```python\nx = df.dr", True), ("```python\nx\n```\nSo", False)])
async def test_a_reply_that_is_cut_off_spoils_its_block_only_if_that_is_open(written, is_cut):
    reply = await Exchange(written, stops=False, truncated=True).reply()
    assert reply.calls and reply.truncated is is_cut


@pytest.mark.parametrize(
    ("written", "messages", "terms"),
    [
        ("Use `df.shape`.", ASKED, {}),
        ("Gentoo (124)", ASKED, {}),
        ("rows = 344", RAN, {}),
        ("```python\ndf.dropna()\n```\nThat drops them.", ASKED, {"run": False}),
        ("344, from:\n```python\nprint(len(df))\n```\nThat is all.", RAN, {}),
        ("344. You can plot them, for example:\n```python\ndf.plot()\n```", RAN, {}),
        ("The counts:\n```\nAdelie 152\n```\nThat is all.", RAN, {}),
    ],
)
async def test_a_block_that_is_only_shown_leaves_the_answer_whole(written, messages, terms):
    reply = await Exchange(written).reply(messages, **terms)
    assert (reply.text, reply.calls) == (written, ())


async def test_a_typed_answer_in_a_python_block_is_the_answer_and_no_schema_holds_the_reply():
    exchange = Exchange("```python\n['a', 'b']\n```")
    reply = await exchange.reply(RAN, {"type": "array"})
    assert json.loads(reply.text) == ["a", "b"] and exchange.sent[0].answer_schema is None


async def test_code_streams_as_arguments_and_never_as_text():
    exchange = Exchange('Counting.\n```python\nprint("é")\nx\n```\nMade up.', stops=False)
    await exchange.reply()
    assert exchange.prose == "Counting.\n" and json.loads(exchange.arguments + '"}') == {"code": 'print("é")\nx\n'}


@pytest.mark.parametrize("written", ["f()\n```", "```python\nf()\n```"])
async def test_a_block_that_is_due_is_begun_for_the_model_whether_or_not_the_server_repeats_that(written):
    exchange = Exchange(written)
    reply = await exchange.reply(profile=Profile(continues_replies=True), is_due=True)
    assert exchange.sent[0].messages[-1] == Message("assistant", "```python\n")
    assert reply.calls[0].arguments == {"code": "f()"} and not exchange.prose


def test_a_call_from_a_record_or_another_model_is_sent_as_a_block():
    request = in_blocks(Request("", RAN, (), code_blocks=CodeBlocks("run_python", dict)))
    assert request.messages[1:] == [
        Message("assistant", "```python\nprint(len(df))\n```"),
        Message("user", "Output:\n344"),
    ]


@pytest.mark.parametrize(
    ("answer", "prompt", "code", "output", "meant"),
    [
        ("0.86", "", "", "0.862470", 0.86247),
        ("0.86", "Round it.", "", "0.862470", 0.86),
        ("0.86", "", "", "0.862 0.858", 0.86),
        ("0.5", "", "", "0.5 0.6", 0.5),
        ('{"a": 1.2, "n": 3}', "", "", "a 1.234\nn 3.1", {"a": 1.234, "n": 3}),
        ('["Alaska", "Utah"]', "", "s.nsmallest(2)", "3 Utah\n1 Alaska", ["Utah", "Alaska"]),
        ('["Alaska", "Utah"]', "", "s.unique()", "3 Utah\n1 Alaska", ["Alaska", "Utah"]),
        ('["Alaska", "Utah"]', "Alphabetically.", "s.nsmallest(2)", "Utah Alaska", ["Alaska", "Utah"]),
        ('["Utah", "Iowa", "Ohio"]', "Most first.", "s.sort_values()", "Ohio Iowa Utah", ["Utah", "Iowa", "Ohio"]),
        ('["Iowa", "Utah", "Ohio"]', "", "s.sort_values()", "Ohio Iowa Utah", ["Ohio", "Iowa", "Utah"]),
        ('["Alaska", "Ohio"]', "", "s.nsmallest(2)", "Utah Alaska", ["Alaska", "Ohio"]),
    ],
)
def test_a_typed_answer_keeps_the_digits_and_the_order_of_the_output(answer, prompt, code, output, meant):
    assert json.loads(as_printed(answer, prompt, code, output)) == meant


async def test_a_fenced_typed_answer_is_put_back_in_order_too():
    call = CallRequest("1", "run_python", {"code": "s.sort_values()"})
    ran = [*ASKED, Message("assistant", "", (call,)), Message("tool", "3 Utah\n1 Alaska", call_id="1")]
    reply = await Exchange('\n```json\n["Alaska", "Utah"]\n```').reply(ran, {"type": "array"})
    assert json.loads(reply.text) == ["Utah", "Alaska"]


@pytest.mark.parametrize(
    ("last", "meant"),
    [(Message("user", "[Reply with JSON alone.]"), 0.8712), (Message("user", "Guess.", prompt="Guess."), 0.87)],
)
async def test_an_answer_that_is_asked_for_again_keeps_the_digits_but_a_new_prompts_does_not(last, meant):
    call = CallRequest("1", "run_python", {"code": "print(r)"})
    ran = [*ASKED, Message("assistant", "", (call,)), Message("tool", "0.8712", call_id="1")]
    reply = await Exchange("0.87").reply([*ran, Message("assistant", "It is 0.87."), last], {"type": "number"})
    assert json.loads(reply.text) == meant


@pytest.mark.parametrize("since", [[], [Message("assistant", "It is 344."), Message("user", "[That does not fit.]")]])
@pytest.mark.parametrize(
    ("code", "is_scratch", "runs"),
    [("print(len(df))", True, False), ("print(len(df))", False, True), ("len(df)", True, True)],
)
async def test_a_typed_answer_is_demanded_when_the_model_only_looks_again(since, code, is_scratch, runs):
    async def ask(request, on_text):
        return Reply("344" if request.answer_schema else f"```python\n{code}\n```")

    blocks = CodeBlocks("run_python", lambda code: {"code": code, "scratch": is_scratch})
    request = Request("", [*RAN, *since], (), answer_schema={"type": "integer"}, code_blocks=blocks)
    reply = await with_block_as_call(Profile(), ask, request, lambda text, reasoning=False: None)
    assert (len(reply.calls), reply.text) == ((1, "") if runs else (0, "344"))
