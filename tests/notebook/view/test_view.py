"""The view as a function from events to HTML, without a kernel."""

import html.parser
import json
import random
import re

import pytest
from support.live_view import LiveScene
from support.server import status
from support.turns import scripted, served

from squilla_nb import events, tool
from squilla_nb.notebook.view import controls, drawing, markup, static
from squilla_nb.notebook.view.parts import Patcher, joined
from squilla_nb.notebook.view.scene import Scene
from squilla_nb.notebook.view.state import Timeline
from squilla_nb.testing import call
from squilla_nb.types.messages import Display, Usage
from squilla_nb.types.question import Choice, Question

EVIL = '"><script>alert(1)</script><img src="http://127.0.0.1:9/x"> $a$ \\(b\\) </pre>'
echo = tool(lambda text="": text, name="echo", concurrency="safe")


def timeline_of(replies, **options):
    timeline = Timeline()
    scripted(replies, [echo], hooks=[timeline.apply], **options).run_sync("go")
    return timeline


def tags_in(page):
    found, parser = set(), html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.update([tag, *(name for name, _ in attributes)])
    parser.feed(page)
    return found


def test_text_from_models_and_tools_stays_text_and_needs_nothing_that_an_untrusted_notebook_loses():
    page = static.as_html(timeline_of([[EVIL, call("echo", text=EVIL), call(EVIL, **{EVIL: EVIL})], EVIL]))
    attributes = {"class", "style", "title", "role", "aria-hidden", "aria-label", "tabindex"}
    assert tags_in(page) <= {"div", "span", "b", "p", "pre", "details", "summary", *attributes}
    assert "<style" not in page and "var(" not in page


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("$5 to $10", "<span>$</span>5 to <span>$</span>10"),
        ("$5-$10 and $x_1 < y_*$", "<span>$</span>5-<span>$</span>10 and \\(x_1 &lt; y_*\\)"),
        ("\\(a_b\\) and \\[c\\]", "\\(a_b\\) and \\[c\\]"),
        ("$$\nx^2\n$$", "\\[\nx^2\n\\]"),
        ("`$x$` <class 'int'>", "<code>$x$</code> &lt;class &#x27;int&#x27;&gt;"),
        ("$\\href{javascript:x}{y}$", "<code>\\href{javascript:x}{y}</code>"),
        ("[a](javascript:x) [b](data:image/png;x)", "[a](javascript:x) [b](data:image/png;x)"),
    ],
)
def test_markdown_tells_prices_from_maths_and_runs_nothing(source, shown):
    assert markup.markdown(source).strip() == f"<p>{shown}</p>"


def test_an_image_becomes_a_link_and_code_is_highlighted():
    assert "img" not in tags_in(markup.markdown("![a](https://example.invalid/a.png)"))
    assert f'<span style="{markup.ink(markup.PURPLE)}">def</span>' in markup.markdown("```python\ndef f(): ...\n```")


def test_streamed_markdown_freezes_only_whole_blocks():
    assert markup.last_block_start("One.\n\n```\na\n\nb") == len("One.\n\n")
    assert markup.last_block_start("One.\n\n$$\na\n\nb") == 0


def test_a_turn_that_went_well_folds_and_any_other_stays_open():
    def folded(timeline):
        return bool(re.match(r"<div[^>]*><details>", static.as_html(timeline)))

    assert folded(timeline_of([[call("echo")], "."]))
    assert not folded(timeline_of([[call("nonesuch")], "."]))
    assert not folded(timeline_of([[call("echo")], "."], max_iterations=1))


def test_bars_lie_on_the_axis_and_a_running_row_shows_its_output_or_its_silence():
    timeline = Timeline()
    for event in [
        events.TurnStarted("go", time=100),
        events.ModelRequestStarted(1, "m", time=100),
        events.ToolRequested("train", {}, time=101, call_id="a"),
        events.ToolStarted("train", {}, time=102, call_id="a"),
        events.ToolHeartbeat("train", 2, 1, "epoch 1\nepoch 2\n", time=104, call_id="a"),
    ]:
        timeline.apply(event)
    row = drawing.cells(timeline.calls["a"], 4, 10)
    assert re.findall(r"left:([\d.]+)%;width:([\d.]+)%", row) == [("10.0", "10.0"), ("20.0", "20.0")]
    assert ">epoch 2<" in row
    assert "quiet for 6.0 s" in drawing.cells(timeline.calls["a"], 9, 10)


def test_a_retry_has_a_row(server, no_backoff):
    server.script(status(503))
    timeline = Timeline()
    served(server, hooks=[timeline.apply]).run_sync("go")
    assert all(words in static.as_html(timeline) for words in ["answered 503", "attempt 2"])


def test_a_thousand_calls_save_under_a_megabyte_and_the_failure_is_drawn():
    calls = [call("echo", text=f"{n} <$>" * 3000) for n in range(999)]
    bundle = static.bundle(timeline_of([[*calls[:5], call("nonesuch"), *calls[5:]], "word " * 20_000]))
    assert len(json.dumps(bundle)) < 1_000_000
    assert "nonesuch" in bundle["text/html"] and bundle["text/plain"].count("ok        echo") == 999


@pytest.mark.parametrize("seed", range(5))
def test_patches_give_a_page_the_same_html_whenever_they_are_sent_and_it_ends_as_the_saved_view(seed):
    chance, timeline, patcher, page = random.Random(seed), Timeline(), Patcher(), LiveScene()
    scene = Scene(timeline)

    def paint(event):
        timeline.apply(event)
        if chance.random() < 0.3 or timeline.turn:
            if patch := patcher.patch(parts := scene.parts(), whole=chance.random() < 0.1):
                page.receive(json.loads(json.dumps(patch)))
            assert page.html() == joined(parts)

    def words():
        return "".join(chance.choices(["a ", "😀", "\n\n", "```\n", "<!--slot-->", EVIL, "é"], k=chance.randrange(300)))

    rounds = [[words(), *(call("echo", text=words()) for _ in range(chance.randrange(1, 15)))] for _ in range(3)]
    scripted([*rounds, f"End {words()}"], [echo], hooks=[paint]).run_sync("go")
    assert page.html() == static.as_html(timeline)


def test_a_result_of_ten_megabytes_sends_a_page_little_even_when_its_row_is_open():
    timeline = Timeline()
    for event in [
        events.ModelRequestStarted(1, "m"),
        events.ToolRequested("dump", {"text": "<a> " * 2_500_000}, call_id="a"),
        events.ToolFinished("dump", "ok", "<b> " * 2_500_000, call_id="a"),
    ]:
        timeline.apply(event)
    scene = Scene(timeline)
    scene.opened = {timeline.calls["a"].key}
    assert 12_000 < len(json.dumps(Patcher().patch(scene.parts(), whole=True))) < 100_000


def test_the_heading_says_what_overlap_saved_and_a_map_projects_its_cost():
    timeline = Timeline()
    timeline.apply(events.ModelRequestStarted(1, "m", time=0))
    for id, start, end in [("a", 1, 4), ("b", 2, 6), ("c", 7, 8)]:
        timeline.apply(events.ToolRequested("t", {}, time=0, call_id=id))
        timeline.apply(events.ToolStarted("t", {}, time=start, call_id=id))
        timeline.apply(events.ToolFinished("t", "ok", "", time=end, call_id=id))
    timeline.close(timeline_of(["."]).turn)
    assert "overlap saved 2.0 s" in drawing.heading(timeline)

    timeline = Timeline()
    timeline.tick(0)
    spent = Usage(100, 10, cost=0.5)
    timeline.apply(
        events.MapProgress(total=50, done=20, failed=0, reused=10, usage=spent, at_once=8, model="m", time=5)
    )
    assert all(said in drawing.heading(timeline) for said in ("0.50", "2.00 in all", "15.0 s left"))


def test_an_interactive_chart_that_cannot_be_drawn_is_announced():
    chart = Display({"application/vnd.plotly.v1+json": {"data": []}})
    running, finished = Timeline(), timeline_of(["."])
    running.displays, finished.displays, finished.in_background = [chart], [chart], True
    assert "until the turn ends" in static.as_html(running) and "without --bg" in static.as_html(finished)


def test_a_box_stands_just_before_the_button_that_sends_it():
    choices = [Choice("1", "One"), Choice("send", "Send"), Choice("skip", "Skip")]
    page = joined([controls.question_with_buttons(1, Question("Which?", choices, "", box="Own", box_choice="send"))])
    assert page.index(">One<") < page.index("<input") < page.index(">Send<")


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("**Keep** `a*b`", "<b>Keep</b> <code>a*b</code>"),
        ("a*b*c, 2**3**4, **kwargs or __init__", "a*b*c, 2**3**4, **kwargs or __init__"),
        ("`<b>` [a](http://b)", "<code>&lt;b&gt;</code> [a](http://b)"),
    ],
)
def test_an_options_label_loses_only_marks_that_are_surely_markdown(source, shown):
    assert markup.label(source) == shown


def test_a_question_in_markdown_runs_and_loads_nothing():
    question = Question(f"{EVIL} ![a](http://127.0.0.1:9/x)", [Choice("1", EVIL)], "", is_markdown=True)
    assert not tags_in(joined([controls.question_with_buttons(1, question)])) & {"script", "img"}


def test_the_last_line_of_a_diff_is_coloured_too():
    assert f'<span style="{markup.ink(markup.GREEN)}">+last</span></pre>' in markup.code("-first\n+last", "diff")
