"""Rewrites a model's Markdown so that it loads nothing and runs nothing, in whatever program renders it.

Jupyter, Pandoc and Quarto each read more than CommonMark: raw TeX, attributes, settings and shortcodes. So the text is
parsed, and written anew with only the markup that we know, and with all other punctuation escaped.
"""

import contextlib
import functools
import re
import urllib.parse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import visible
from .markdown import new_parser
from .tex import is_only_a_formula

LONGEST = 200_000  # characters; a longer text, or one nested too deeply to parse, is shown as code
_MARKUP = re.compile(r"[`*\[\]{}$|~^]|(?<![^\W_])[_@]|_(?![^\W_])|!$")
_AS_ENTITY = re.compile(r"[<\\]|&(?=#?\w+;)")
_ENTITIES = {"<": "&lt;", "\\": "&#92;", "&": "&amp;"}
_STARTS_A_BLOCK = re.compile(r"^[ \t]*(\d*)((?<!\d)(?:[#>=:%]|[-+](?!\d))|[.)](?=[.\s]|$))", re.MULTILINE)
# In code that a renderer fails to see as code. The last two are what Quarto runs.
_MAY_BE_LIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]\s*[(:{]|[`\\]|^(?::::|---)|\{\{<|^(?:\{\w+\}|r) ", re.MULTILINE)
_RULES = {"text-align:left": ":--", "text-align:center": ":-:", "text-align:right": "--:"}


def inert(markdown: str, words: Callable[[str], str] = str, top_heading: int = 1) -> str:
    """Return the Markdown with its HTML as text, and its pictures as links.

    Args:
        words: Changes each run of prose, once that is escaped. It is not given code or maths.
        top_heading: The level of a "#" heading in the result.
    """
    from markdown_it.tree import SyntaxTreeNode

    if len(markdown) <= LONGEST:
        with contextlib.suppress(RecursionError):
            tree = SyntaxTreeNode(_parser().parse(markdown))
            return _Writer(words, top_heading).blocks(tree.children)
    return fenced(visible(markdown), "text")


def literal(text: str) -> str:
    """Return Markdown that shows this text as it is, on one line."""
    return _STARTS_A_BLOCK.sub(r"\1\\\2", _escaped(text).strip())


def fenced(text: str, language: str = "") -> str:
    """Return a block of code that nothing in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{_without_shortcodes(text.rstrip())}\n{fence}"


def quoted(markdown: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in markdown.split("\n"))


def table(rows: Sequence[Sequence[str]], rules: Sequence[str] = ()) -> str:
    """Return a table of these cells, which are Markdown. The first row is its header."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, f"|{'|'.join(rules or ['---'] * len(rows[0]))}|", *body])


def _without_shortcodes(text: str) -> str:
    """Put an unseen word joiner into "{{<". Quarto obeys that even in code, and it can include any file."""
    return text.replace("{{<", "{{\u2060<")


def _escaped(text: str) -> str:
    text = _without_shortcodes(visible(re.sub(r"[\n\r\t]", " ", text)))
    return _MARKUP.sub(r"\\\g<0>", _AS_ENTITY.sub(lambda found: _ENTITIES[found[0]], text))


def _code(code: str, *, in_table: bool = False) -> str:
    code = visible(code.replace("\n", " "))
    if code.strip() and not _MAY_BE_LIVE.search(code) and not (in_table and "|" in code):
        return f"`{code}`"
    escaped = re.sub(r"[^\w ]|_", lambda mark: f"&#{ord(mark[0])};", _without_shortcodes(code))
    return f"<code>{escaped}</code>"


def _maths(tex: str, dollars: str, *, in_table: bool = False) -> str:
    tex = " ".join(visible(tex).split())
    if not tex or not is_only_a_formula(tex) or re.search(r"[`$]|\\$", tex):
        return _code(tex, in_table=in_table)
    if in_table:
        tex = tex.replace("\\|", "\\Vert{}").replace("|", "\\vert{}")
    # Spaces mean nothing in a formula, and these make it harmless where it is read as Markdown.
    tex = re.sub(r"<(?=\S)|!(?=\[)|\](?=[({\[])|\{(?=\{<)", r"\g<0> ", tex)
    return f"{dollars}{tex}{dollars}"


@dataclass(frozen=True)
class _Writer:
    """Writes the nodes of a parsed text as Markdown."""

    words: Callable[[str], str]
    top_heading: int

    def blocks(self, nodes: Sequence[Any], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self._block, nodes)))

    def _block(self, node: Any) -> str:
        match node.type:
            case "paragraph":
                return _STARTS_A_BLOCK.sub(r"\1\\\2", self._inline(node).strip())
            case "heading":
                level = min(6, int(node.tag[1]) + self.top_heading - 1)
                return f"{'#' * level} {' '.join(self._inline(node).split())}"
            case "blockquote":
                return quoted(self.blocks(node.children))
            case "bullet_list" | "ordered_list":
                return self._list(node)
            case "fence" | "code_block":
                return self._code_block(node)
            case "table":
                rows = [row.children for part in node.children for row in part.children]
                rules = [_RULES.get(cell.attrs.get("style"), "---") for cell in rows[0]]
                return table([[self._inline(cell, in_table=True) for cell in row] for row in rows], rules)
            case "math_block":
                return _maths(node.content, "$$")
        return "* * *"

    def _list(self, node: Any) -> str:
        is_tight = all(block.hidden for item in node.children for block in item.children if block.type == "paragraph")
        items = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = f"{number}. " if node.type == "ordered_list" else "- "
            only_nests = all(block.type.endswith("_list") for block in item.children[1:])
            body = self.blocks(item.children, "\n" if is_tight and only_nests else "\n\n")
            items.append(marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), body))
        return "\n".join(items)

    def _code_block(self, node: Any) -> str:
        code = visible(node.content)
        if node.level and _MAY_BE_LIVE.search(code):  # renderers differ on where a block in a list or a quote ends
            return "  \n".join(map(_code, code.splitlines()))
        return fenced(code, re.split(r"[^\w+-]", node.info.strip())[0])

    def _inline(self, node: Any, *, in_table: bool = False) -> str:
        inside = "".join(self._inline(child, in_table=in_table) for child in node.children)
        match node.type:
            case "text" | "text_special":
                return self.words(_escaped(node.content))
            case "softbreak":
                return "\n"
            case "hardbreak":
                return "  \n"
            case "code_inline":
                follows_code = node.previous_sibling is not None and node.previous_sibling.type.startswith("math")
                return " " * follows_code + _code(node.content, in_table=in_table)
            case "math_inline" | "math_inline_double":
                touches = node.previous_sibling is not None and node.previous_sibling.type.startswith(("math", "code"))
                dollars = "$" if node.type == "math_inline" else "$$"
                return " " * touches + _maths(node.content, dollars, in_table=in_table)
            case "em":
                return f"*{inside}*"
            case "strong":
                return f"**{inside}**"
            case "s":
                return f"~~{inside}~~"
            case "link":
                return f"[{inside}]({_address(node.attrs['href'])})"
            case "image":
                return f"[image: {inside}]({_address(node.attrs['src'])})"
        return inside


def _address(address: str) -> str:
    return urllib.parse.quote(address, safe="%/:?#@&=+,;")


@functools.cache
def _parser() -> Any:
    parser = new_parser()
    parser.validateLink = re.compile(r"https?://|mailto:", re.IGNORECASE).match
    return parser
