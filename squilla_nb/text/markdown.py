"""The Markdown that notebooks and models write: CommonMark, with tables, struck-out text and maths."""

from typing import Any

_LONGEST_FORMULA = 5_000  # characters


def new_parser(*, html: bool = False) -> Any:
    """Return a markdown-it parser. Without `html`, it reads tags as text."""
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("commonmark", {"html": html}).enable(["table", "strikethrough"])
    # As in Pandoc, a closing dollar has no space before it and no digit after, which tells prices from maths.
    parser.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True)
    if not html:  # to an author in Jupyter, these are escaped brackets
        parser.inline.ruler.before("escape", "bracketed_maths", _bracketed_maths)
    return parser


def _bracketed_maths(state: Any, silent: bool) -> bool:
    """Parse \\(x\\) and \\[x\\] as maths. Many models write them, and Markdown would take them for escapes."""
    closer = {"\\(": "\\)", "\\[": "\\]"}.get(state.src[state.pos : state.pos + 2])
    if closer is None:
        return False
    end = state.src.find(closer, state.pos + 2, min(state.posMax, state.pos + _LONGEST_FORMULA))
    if end < 0:
        return False
    if not silent:
        token = state.push("math_inline" if closer == "\\)" else "math_inline_double", "math", 0)
        token.content = state.src[state.pos + 2 : end]
    state.pos = end + 2
    return True
