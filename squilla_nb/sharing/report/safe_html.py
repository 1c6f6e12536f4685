"""Reduces HTML to what a reader sees: it then runs nothing, loads nothing and hides nothing."""

import functools
import html
import re
from collections.abc import Sequence
from typing import Any

import latex2mathml.converter
import nh3
import pygments
import pygments.formatters
import pygments.lexers
import pygments.util

from ...text.markdown import new_parser

_MATHML = (
    "math menclose mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd "
    "mtext mtr munder munderover"
)
_OF_MATHML = "accent columnalign display displaystyle fence form linethickness mathvariant notation stretchy width"
_STYLES = "background-color color font-style font-weight text-align text-decoration"
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp|svg\+xml);base64,[\w+/=\s]*")
_REMOTE_PICTURE = re.compile(r'<img\b[^>]*?\bsrc="(https?://[^"<>]*)"[^>]*>')
_RULE_OF_A_STYLER = re.compile(r"((?:#T_\w++,?\s*+)++)\{([^{}]*)\}")


def cleaned(page: str) -> str:
    """Return the HTML without scripts, style sheets, comments and forms. A picture from the web becomes a link."""
    page = _REMOTE_PICTURE.sub(r'<a href="\1">[image: \1]</a>', _with_cell_colours(page))
    return str(_cleaner().clean(page))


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


def _with_cell_colours(page: str) -> str:
    """Move the colours of a styled pandas table from its style sheet to its cells."""
    styles: dict[str, str] = {}
    for sheet in re.findall(r'<style type="text/css">([^<]*)', page):
        for selectors, style in _RULE_OF_A_STYLER.findall(sheet):
            for id in re.findall(r"\w+", selectors):
                styles[id] = styles.get(id, "") + style
    return re.sub(r'\bid="(T_\w+)"', lambda found: f'style="{html.escape(styles.get(found[1], ""))}"', page)


def _checked_attribute(tag: str, name: str, value: str) -> str | None:
    if name == "src":
        return value if _PICTURE.fullmatch(value) else None
    if name == "href":
        return value if re.match(r"(?i)https?://|mailto:|[^:]*$", value) else None
    return None if name == "style" and "url" in value.lower() else value


@functools.cache
def _cleaner() -> Any:
    attributes = {tag: set(_OF_MATHML.split()) for tag in _MATHML.split()}
    attributes |= {tag: {"colspan", "rowspan", "align"} for tag in ("td", "th")}
    attributes |= {"*": {"style"}, "a": {"href"}, "img": {"src", "alt", "width"}, "ol": {"start"}}
    return nh3.Cleaner(
        tags=(nh3.ALLOWED_TAGS | set(_MATHML.split()) | {"tfoot"}) - {"details", "summary", "map", "area"},
        attributes=attributes,
        attribute_filter=_checked_attribute,
        url_schemes={"http", "https", "mailto", "data"},
        filter_style_properties=set(_STYLES.split()),
    )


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
