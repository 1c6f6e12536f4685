"""Rewrites a model's Markdown so that it loads nothing and runs nothing, in whatever program renders it."""

import functools
import re
from typing import Any

_MAY_BE_LIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]\s*[(:]|\{\{<|^\{?(?:r|python)\}? ")
_INLINE = re.compile(
    r"(?<![`\\])(?P<ticks>`{1,20})(?!`)(?P<code>[^\n]{1,2000}?)(?<!`)(?P=ticks)(?!`)"
    r"|(?P<maths>\$\$[^$]{1,5000}\$\$|\$(?=\S)[^$\n]{1,2000}(?<=\S)\$)"
    r"|<(?=[A-Za-z/!?])|(?<=\{\{)<|!\["
)
_TEX_THAT_LOADS = re.compile(
    r"\\(?=(?:href|url|style|class|cssId|data|require|includegraphics|input|include|bbox|mmlToken|unicode"
    r"|[gex]?def|let|csname|(?:re)?newcommand)\s*[{\[\\])"
)
_SAFE_ADDRESS = re.compile(r"\s*(?:https?:|mailto:|[^:]*$)", re.IGNORECASE)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def inert(markdown: str) -> str:
    """Return the Markdown with its HTML as text, and its pictures as links."""
    lines = re.sub(r"\r\n?", "\n", markdown).split("\n")
    parts, done = [], 0
    for token in _parser().parse("\n".join(lines)):
        is_block = token.type in ("fence", "code_block")
        # A block inside a list or a quote is lifted out only if it must be, as renderers differ on where those end.
        if is_block and (token.level == 0 or _MAY_BE_LIVE.search(token.content) or "{" in token.info):
            start, end = token.map
            language = re.split(r"[^\w+-]", token.info.strip())[0]
            parts += [_prose("\n".join(lines[done:start])), fenced(token.content, language)]
            done = end
    parts.append(_prose("\n".join(lines[done:])))
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def _prose(text: str) -> str:
    text = _TEX_THAT_LOADS.sub("⧵", _INLINE.sub(_disarmed, text))
    found: dict[str, Any] = {}
    inline = (child for token in _parser().parse(text, found) for child in token.children or ())
    addresses = [child.attrs["href"] for child in inline if child.type == "link_open"]
    addresses += [reference["href"] for reference in found.get("references", {}).values()]
    return text if all(map(_SAFE_ADDRESS.match, addresses)) else text.replace("]", "&#93;")


def _disarmed(found: re.Match[str]) -> str:
    """Return a piece of prose that is harmless even to a renderer that doesn't take it for code or maths."""
    if (code := found["code"]) is not None:
        escaped = re.sub(r"[^\w\s]|_", lambda mark: f"&#{ord(mark[0])};", code)
        return f"<code>{escaped}</code>" if _MAY_BE_LIVE.search(code) else found[0]
    if maths := found["maths"]:
        return maths.replace("<", "\\lt ").replace("![", "! [")
    return "&lt;" if found[0] == "<" else "&#33;["


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False})
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    return parser
