"""Reduces HTML to what a reader sees: it then runs nothing, loads nothing and hides nothing."""

import functools
import html
import re
from typing import Any

import nh3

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
