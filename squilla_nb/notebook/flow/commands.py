"""Reads a shell command: the paths that it names, and the programs in it that may write where we can't see."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .paths import PathUse, Use

_READERS = frozenset(
    """ls dir cat type head tail wc grep egrep rg file stat du df pwd echo printf date whoami hostname uname which where
    printenv id nproc free lscpu ps uptime cut tr uniq diff cmp comm md5sum sha1sum sha256sum tree zcat jq nl od xxd
    column basename dirname realpath test true false sleep seq cd exit nvidia-smi findstr""".split()  # noqa: SIM905
)
# Programs that only read, unless they are given one of these options.
_WRITING_OPTIONS = {
    "find": r"-(delete|exec|execdir|ok|fprint\w*)",
    "sort": r"-o.*|--output.*",
    "awk": r".*(system|>).*|-i",
    "curl": r"-[a-zA-Z]*[XdFToO].*|--(request|data|form|json|upload|output|remote-name).*",
}
_READING_COMMANDS = {
    "git": ("status", "log", "diff", "show", "rev-parse", "ls-files", "blame", "describe"),
    **dict.fromkeys(["pip", "pip3", "conda", "mamba"], ("list", "show", "freeze", "check", "info", "search")),
}
# Programs whose only writes are to the files that they name: the use of each file but the last, and of the last.
_FILE_PROGRAMS: dict[str, tuple[Use, Use]] = {
    **dict.fromkeys(["rm", "del", "unlink", "rmdir"], ("deletes", "deletes")),
    **dict.fromkeys(["touch", "mkdir"], ("may change", "may change")),
    **dict.fromkeys(["tee", "truncate"], ("overwrites", "overwrites")),
    **dict.fromkeys(["cp", "copy"], ("reads", "overwrites")),
    **dict.fromkeys(["mv", "move"], ("deletes", "overwrites")),
    "sed": ("appends", "appends"),  # with -i, it builds on what the file held
}
_REDIRECTS: dict[str, Use] = {">": "overwrites", "&>": "overwrites", ">|": "overwrites", ">>": "appends", "<": "reads"}


@dataclass(frozen=True)
class CommandFacts:
    paths: frozenset[PathUse]
    unknown_programs: tuple[str, ...]


def facts_of_command(command: str) -> CommandFacts:
    paths: set[PathUse] = set()
    unknown: list[str] = []
    folder = ""
    for words in _simple_commands(command):
        words, redirected = _without_redirects(words)
        uses = _uses_of_arguments(words)
        if uses is None:
            unknown.append(_program(words))
        named: list[tuple[str, Use]] = [(word.rpartition("=")[2], "may change") for word in words[1:]]
        for text, use in [*redirected, *(named if uses is None else uses)]:
            if text and not text.startswith("-"):
                paths.add(PathUse(os.path.join(folder, text), use, is_pattern=bool(re.search(r"[*?[]", text))))
        if words[:1] == ["cd"] and words[1:]:
            folder = os.path.join(folder, words[1])
    return CommandFacts(frozenset(paths), tuple(dict.fromkeys(unknown)))


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("`", ";"), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace_split = True
    lexer.whitespace = " \t\r"
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:  # a quote is left open
        tokens = command.split()
    words: list[str] = []
    for token in [*tokens, ";"]:
        if token and not token.strip("();|&\n"):
            yield from filter(None, [words])
            words = []
        elif words or not re.match(r"\w+=", token):  # an assignment ahead of the program
            words.append(token)


def _without_redirects(words: Sequence[str]) -> tuple[list[str], list[tuple[str, Use]]]:
    kept: list[str] = []
    redirected: list[tuple[str, Use]] = []
    rest = iter(words)
    for word in rest:
        if word not in (*_REDIRECTS, ">&"):
            kept.append(word)
            continue
        kept = kept[:-1] if kept[-1:] in (["1"], ["2"]) else kept
        target = next(rest, "")
        redirected += [(target, _REDIRECTS[word])] if word in _REDIRECTS else []
    return kept, redirected


def _program(words: Sequence[str]) -> str:
    return os.path.basename(words[0]).removesuffix(".exe") if words else "true"


def _uses_of_arguments(words: Sequence[str]) -> list[tuple[str, Use]] | None:
    """Return how a command uses each argument, were it a path. None is for a program that we know nothing of."""
    if words[1:3] == ["-m", "pip"]:
        words = words[2:]
    program, arguments = _program(words), words[1:]
    files = [word for word in arguments if not word.startswith("-")]
    if _only_reads(program, arguments):
        return [(word, "reads") for word in files]
    if program not in _FILE_PROGRAMS or not files:
        return None
    others, last = _FILE_PROGRAMS[program]
    uses = [*((word, others) for word in files[:-1]), (files[-1], last)]
    if others != last and not os.path.splitext(files[-1])[1]:  # it may copy or move into a folder
        uses[-1:] = [(os.path.join(files[-1], os.path.basename(word)), last) for word in files[:-1]]
        uses.append((files[-1], "may change"))
    return uses


def _only_reads(program: str, arguments: Sequence[str]) -> bool:
    if program in _READERS or list(arguments) in (["--version"], ["-V"], ["--help"]):
        return True
    if program == "sed":
        return not any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments)
    if program in _WRITING_OPTIONS:
        return not any(re.fullmatch(_WRITING_OPTIONS[program], word, re.DOTALL) for word in arguments)
    return bool(arguments) and arguments[0] in _READING_COMMANDS.get(program, ())
