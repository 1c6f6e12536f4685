"""A model's Markdown stays text, also in the dialects of Pandoc and Quarto."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from squilla_nb.text.answers import answer_as_markdown
from squilla_nb.text.inert import inert, literal

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("::: {onclick=a()}\nb\n:::", "\\::: \\{onclick=a()\\}\nb\n\\:::"),
        ("[a]{onclick=b()}", "\\[a\\]\\{onclick=b()\\}"),
        ("# a {onclick=b()}", "# a \\{onclick=b()\\}"),
        ("`a`{=html}", "`a`\\{=html\\}"),
        ("```{=html}\n<b>\n```", "```\n<b>\n```"),
        ("```{python}\n1\n```", "```\n1\n```"),
        ("`{python} 1`", "<code>&#123;python&#125; 1</code>"),
        ("a\n\n---\nfilters: [a.lua]\n...", "a\n\n* * *\n\nfilters: \\[a.lua\\]\n\\..."),
        ("\\input{a}", "&#92;input\\{a\\}"),
        ("$\\input{a}$", "<code>&#92;input&#123;a&#125;</code>"),
        ("$^^5cinput$", "`^^5cinput`"),
        ("```\n{{< include a >}}\n```", "```\n{{\u2060< include a >}}\n```"),
        ("See @ann, or a@b.org.", "See \\@ann, or a@b.org."),
        ("\\(a<b\\) costs $5 or $6", "$a< b$ costs \\$5 or \\$6"),
        ("\\![a](https://example.org/(b))", "\\![a](https://example.org/%28b%29)"),
    ],
)
def test_other_dialects_find_no_markup(text, written):
    assert inert(text) == written


@pytest.mark.parametrize(
    "text",
    [
        "A *b* **c** ~~d~~ snake_case __init__ 2 * 3 < 7 & more!\n-5 is low  \nnext",
        "- a\n  - b\n- c\n\n3. d\n4. e\n\n> f\n>\n> g",
        "| a | b |\n|:--|--:|\n| `x\\|y` | 1 \\| 2 |",
        "## A\n\n1\\. b\n\n\\# c\n\n``a`b`` <https://example.org>",
    ],
)
def test_it_reads_as_it_did(text):
    assert render(inert(text)) == render(text)


def test_a_literal_shows_any_text_as_it_is():
    chance = random.Random(0)
    for _ in range(1_000):
        text = "".join(chance.choices([*"\\`*_[]()<>#-+=.!|~&$:1 a", "&lt;", "1."], k=chance.randint(1, 6))).strip()
        page = render(literal(text)).strip()
        assert re.sub("^<p>|</p>$", "", page) == text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def test_only_the_unsourced_numbers_are_marked():
    marked = answer_as_markdown("**42** of 142, 42.5 or `42`; 12%.", ["42", "12%"])
    assert marked == "**42†** of 142, 42.5 or `42`; 12%†.\n\n*† Not found in any output: 42, 12%*"
