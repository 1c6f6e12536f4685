"""Text, code and Markdown as HTML that runs nothing, loads nothing, and survives an untrusted notebook.

Such a notebook loses <style> and CSS variables, so all colours are inline, and suit both light and dark themes.
"""

import functools
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...features.number_sources import NUMBER
from ...text import visible

BLUE, GREEN, RED, AMBER, PURPLE, GREY = "#2f81f7", "#2da44e", "#e5534b", "#c58b13", "#a371f7", "#8b949e"
MONO = "font-family:ui-monospace,Menlo,Consolas,monospace;font-size:12px"

_PRE = f"{MONO};margin:0;padding:0;border:0;background:none;color:inherit;line-height:1.4;white-space:pre-wrap"
_TOKEN_COLOURS = {
    "Token.Comment": GREY,
    "Token.Generic.Deleted": RED,
    "Token.Generic.Inserted": GREEN,
    "Token.Generic.Subheading": PURPLE,
    "Token.Keyword": PURPLE,
    "Token.Literal.Number": AMBER,
    "Token.Literal.String": GREEN,
    "Token.Name.Builtin": BLUE,
    "Token.Name.Class": BLUE,
    "Token.Name.Function": BLUE,
    "Token.Name.Tag": BLUE,
    "Token.Operator.Word": PURPLE,
}
_LABEL_MARKS = re.compile(r"`(?P<code>[^`]+)`|(?<!\S)\*\*(?P<bold>[^*\s][^*]*)(?<!\s)\*\*(?!\w)")
_HIGHLIGHTED_UP_TO = 20_000  # characters
_UNSAFE_TEX = re.compile(
    r"\\(href|url|style|class|cssId|data|require|includegraphics|bbox|mmlToken|unicode|[gex]?def|let|csname|(re)?newcommand)(?![A-Za-z])"
)


def text(value: str) -> str:
    """Escape text for HTML. Each $ and backslash gets its own span, so that MathJax sees no delimiter."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(visible(value)))


def attribute(value: str) -> str:
    return html.escape(visible(value))


def ink(colour: str) -> str:
    """Return the style of coloured text. No one colour has contrast in both themes, so it leans to the theme's own."""
    return f"color:{colour};color:color-mix(in srgb,{colour} 60%,currentColor)"


def code(source: str, language: str = "text") -> str:
    source = visible(source)
    body = html.escape(source, quote=False)
    if language != "text" and len(source) <= _HIGHLIGHTED_UP_TO and (lexer := _lexer(language)):
        lines = source + "\n"  # the lexer of diffs colours only a line that has its end
        pieces = [(_colour(kind), piece) for _, kind, piece in lexer.get_tokens_unprocessed(lines)]
        if "".join(piece for _, piece in pieces) == lines:  # some lexers drop or change text
            pieces[-1] = pieces[-1][0], pieces[-1][1].removesuffix("\n")
            escaped = ((colour, html.escape(piece, quote=False)) for colour, piece in pieces if piece)
            body = "".join(
                f'<span style="{ink(colour)}">{piece}</span>' if colour else piece for colour, piece in escaped
            )
    return f'<pre style="{_PRE};word-break:break-word">{body}</pre>'


def picture(media_type: str, base64: str) -> str:
    source = html.escape(f"data:{media_type};base64,{base64}")
    return f'<img alt="A picture" style="max-width:100%" src="{source}">'


def panel(body: str, style: str = "") -> str:
    return f'<div style="background:rgba(128,128,128,.09);padding:6px 10px;border-radius:3px;{style}">{body}</div>'


def scrolling(body: str, height: int, style: str = "", name: str = "") -> str:
    """Return a panel that scrolls past this many pixels, by the keyboard too.

    By its `name`, a page keeps it scrolled to the same place when the live view gives way to the saved one.
    """
    marks = f'tabindex="0" class="squilla-scroll-{name}"' if name else 'tabindex="0"'
    return panel(body, f"max-height:{height}px;overflow:auto;{style}").replace("<div ", f"<div {marks} ", 1)


@functools.lru_cache(maxsize=32)
def _lexer(language: str) -> Any:
    import pygments.lexers
    import pygments.util

    try:
        return pygments.lexers.get_lexer_by_name(language)
    except pygments.util.ClassNotFound:
        return None


@functools.cache
def _colour(kind: Any) -> str | None:
    return None if kind is None else _TOKEN_COLOURS.get(str(kind)) or _colour(kind.parent)


def markdown(source: str, numbers: Mapping[str, str | None] | None = None) -> str:
    """Render an answer. `numbers` says where each of its numbers came from, or has None for one with no source."""
    if re.match(r'\s*(\{\s*"|\[\s*["{\[])', source) and source.rstrip().endswith(("}", "]")):
        return panel(code(source.strip(), "json"), "margin:0 0 1em")  # a typed answer
    rendered: str = _parser().render(source, {"numbers": numbers})
    return rendered


def label(source: str) -> str:
    """Render an option's words. Only `code` and **bold** are marked up, so that a*b*c and __init__ stay as they are."""
    html_parts, end = [], 0
    for found in _LABEL_MARKS.finditer(source):
        marked = f"<code>{text(found['code'])}</code>" if found["code"] else f"<b>{label(found['bold'])}</b>"
        html_parts += [text(source[end : found.start()]), marked]
        end = found.end()
    return "".join(html_parts) + text(source[end:])


def _with_sources(words: str, numbers: Mapping[str, str | None] | None) -> str:
    parts, end = [], 0
    for found in NUMBER.finditer(words) if numbers else ():
        if numbers and found[0] in numbers:
            label = numbers[found[0]]
            title = attribute(f"From {label}" if label else "Not found in any output")
            look = "" if label else f' class="squilla-unsourced" style="border-bottom:2px dotted {AMBER}"'
            parts += [text(words[end : found.start()]), f'<span title="{title}"{look}>{text(found[0])}</span>']
            end = found.end()
    return "".join(parts) + text(words[end:])


def last_block_start(source: str) -> int:
    """Where the last top-level block begins. More text can't change what comes before."""
    if source.count("$$") % 2 or source.count("\\[") > source.count("\\]"):
        return 0
    lines = [token.map[0] for token in _parser().parse(source) if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in source.split("\n")[: lines[-1]]) if lines else 0


def _maths(tex: str, *, display: bool) -> str:
    if _UNSAFE_TEX.search(tex):
        return f"<code>{html.escape(tex)}</code>"
    return f"\\[{html.escape(tex)}\\]" if display else f"\\({html.escape(tex)}\\)"


def _bracketed_maths(state: Any, silent: bool) -> bool:
    """Parse \\(x\\) and \\[x\\] as maths. Many models write them, and Markdown would take them for escapes."""
    closer = {"\\(": "\\)", "\\[": "\\]"}.get(state.src[state.pos : state.pos + 2])
    if closer is None or (end := state.src.find(closer, state.pos + 2, min(state.posMax, state.pos + 5_000))) < 0:
        return False
    if not silent:
        token = state.push("math_inline" if closer == "\\)" else "math_inline_double", "math", 0)
        token.content = state.src[state.pos + 2 : end]
    state.pos = end + 2
    return True


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # As in Pandoc, a closing dollar has no space before it and no digit after, which tells prices from maths.
    parser.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    parser.inline.ruler.before("escape", "bracketed_maths", _bracketed_maths)
    parser.validateLink = lambda url: not re.match(r"\s*(?!https?:|mailto:)[a-z][\w+.-]*:", url, re.I)  # type: ignore[method-assign]

    def block_of_code(token: Any) -> str:
        language = (token.info.split() or ["text"])[0]
        return panel(code(token.content.removesuffix("\n"), language), "margin:0 0 1em")

    def link(address: str) -> str:
        return f'<a href="{html.escape(address)}" target="_blank" rel="noopener noreferrer">'

    def table_cell(token: Any) -> str:
        """JupyterLab would align it to the right, as it does a frame's numbers."""
        return f'<{token.tag} style="{token.attrs.get("style", "text-align:left")}">'

    rules = {
        "table_open": lambda _: '<table style="margin-left:0;table-layout:auto">',
        "th_open": table_cell,
        "td_open": table_cell,
        "fence": block_of_code,
        "code_block": block_of_code,
        "link_open": lambda token: link(token.attrs["href"]),
        "image": lambda token: f"{link(token.attrs['src'])}[image: {text(token.content or token.attrs['src'])}]</a>",
        "math_inline": lambda token: _maths(token.content, display=False),
        "math_inline_double": lambda token: _maths(token.content, display=True),
        "math_block": lambda token: f"<p>{_maths(token.content, display=True)}</p>",
    }
    for name, rule in rules.items():

        def render(_: Any, tokens: Sequence[Any], index: int, *rest: Any, rule: Any = rule) -> Any:
            return rule(tokens[index])

        parser.add_render_rule(name, render)
    parser.add_render_rule("text", lambda _, tokens, at, __, env: _with_sources(tokens[at].content, env["numbers"]))
    return parser
