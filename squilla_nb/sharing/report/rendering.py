"""Renders Markdown, maths and code as HTML that needs no script and no other file."""

import functools
import html
import re
from collections.abc import Sequence
from typing import Any

import latex2mathml.converter
import pygments
import pygments.formatters
import pygments.lexers
import pygments.util

from ...text.markdown import new_parser
from ...text.safe_html import cleaned


def from_markdown(markdown: str) -> str:
    """Return Markdown as clean HTML. Maths becomes MathML, which browsers draw with no script."""
    return cleaned(_parser().render(markdown))


def highlighted(code: str, language: str) -> str:
    try:
        lexer = pygments.lexers.get_lexer_by_name(language or "text")
    except pygments.util.ClassNotFound:
        lexer = pygments.lexers.get_lexer_by_name("text")
    spans = pygments.highlight(code, lexer, pygments.formatters.HtmlFormatter(nowrap=True, noclasses=True))
    return f"<pre><code>{spans.rstrip()}</code></pre>"


def _mathml(tex: str, display: str) -> str:
    tex = re.sub(r"\\(begin|end)\{aligned\}", r"\\\1{split}", tex)  # the converter knows only the latter
    try:
        return str(latex2mathml.converter.convert(tex, display=display))
    except Exception:  # its errors have no common base
        return f"<code>{html.escape(tex)}</code>"


@functools.cache
def _parser() -> Any:
    parser = new_parser(html=True)
    parser.validateLink = lambda address: True  # cleaned() decides
    rules = {
        "fence": lambda token: highlighted(token.content, (token.info.split() or [""])[0]),
        "math_inline": lambda token: _mathml(token.content, "inline"),
        "math_inline_double": lambda token: _mathml(token.content, "block"),
        "math_block": lambda token: _mathml(token.content, "block"),
    }
    for name, rule in rules.items():

        def render(_: Any, tokens: Sequence[Any], index: int, *rest: Any, rule: Any = rule) -> Any:
            return rule(tokens[index])

        parser.add_render_rule(name, render)
    return parser
