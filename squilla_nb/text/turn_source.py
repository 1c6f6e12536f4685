"""Reads and writes the text of an agent cell: its prompt, and the code that stands below it under dividers."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

DIGEST_LENGTH = 6
_DIVIDER = re.compile(
    r"# ---- agent (?P<kind>code|scratch|undone)(?: (?P<prompt>[0-9a-f]{6})\.(?P<code>[0-9a-f]{6}))? ----[ \t]*"
)
_LIKE_A_DIVIDER = re.compile(
    r"[ \t]{0,8}(?:#[ \t]*-+|--+)[ \t]*agent[ \t]+(?:code|scratch|undone)\b|#.{0,20}\b[0-9a-f]{6}\.[0-9a-f]{6} -+$",
    re.IGNORECASE,
)
_AGENT_CELL = re.compile(r"\s*(?:#.*\n\s*)*%%agent\b")


class DamagedCell(ValueError):
    """The cell's prompt can't be told from its code. The text says how to mend it."""


@dataclass(frozen=True)
class Section:
    """The code under one divider, as it would run."""

    code: str
    is_scratch: bool = False


@dataclass(frozen=True)
class TurnSource:
    """An agent cell's text. `head` is all above the first divider, whose digests are empty if it has none."""

    head: str
    sections: tuple[Section, ...] = ()
    prompt_digest: str = ""
    code_digest: str = ""
    is_undone: bool = False

    @property
    def code(self) -> str:
        """The code that lasts."""
        return "\n\n".join(section.code for section in self.sections if not section.is_scratch)

    @property
    def is_edited(self) -> bool:
        """Whether the code is not as the agent wrote it."""
        return bool(self.sections) and digest_of(self.sections) != self.code_digest

    def undone(self, is_undone: bool = True) -> "TurnSource":
        return dataclasses.replace(self, is_undone=is_undone)

    def as_text(self) -> str:
        lines = [self.head.rstrip("\n")]
        digests = f" {self.prompt_digest}.{self.code_digest}" if self.code_digest else ""
        for number, section in enumerate(self.sections):
            kind = "scratch" if section.is_scratch else "undone" if self.is_undone else "code"
            if number == 0 and section.is_scratch and self.is_undone:
                lines.append(f"# ---- agent undone{digests} ----")
                digests = ""
            lines.append(f"# ---- agent {kind}{digests} ----")
            lines.append(section.code if kind == "code" else commented(section.code))
            digests = ""
        return "\n".join(lines)

    def reads_back(self) -> bool:
        """Whether its text means the same. It does not if a line of the code could pass for a divider."""
        try:
            return read(self.as_text()) == dataclasses.replace(self, head=self.head.rstrip("\n"))
        except DamagedCell:
            return False


def digest_of(sections: Sequence[Section]) -> str:
    """Return a digest of some code, which ignores the spaces that editors strip from the ends of lines."""
    lines = [(section.is_scratch, line.rstrip()) for section in sections for line in section.code.split("\n")]
    text = "\n".join(f"{is_scratch:d}{line}" for is_scratch, line in lines if line)
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:DIGEST_LENGTH]


def of_cell(source: str) -> TurnSource | None:
    """Return the parts of a cell that is one whole %%agent, or None for any other. Raises DamagedCell."""
    return read(source) if "%%agent" in source and _AGENT_CELL.match(source) else None


def read(text: str) -> TurnSource:
    """Split a cell, or the body of its magic, at its dividers. Raises DamagedCell."""
    text = text.replace("\r\n", "\n")
    lines = text.split("\n")
    found = list(_dividers(lines)) if "-" in text else []
    if not found:
        return TurnSource(text)
    if all(any(line.startswith(mark * 7) for line in lines) for mark in "<>"):
        raise DamagedCell("This cell has the marks of a merge conflict. Keep one side, and delete the marks.")
    start, first = found[0]
    is_undone = first["kind"] == "undone"
    sections = []
    for (at, divider), end in zip(found, [*(at for at, _ in found[1:]), len(lines)], strict=True):
        is_repeated = at == start + 1 and divider[0] == first[0]
        if at > start and divider["code"] and not is_repeated:
            raise DamagedCell(
                f'This cell holds two versions of its code. Delete one: the second starts at "{divider[0]}".'
            )
        if divider["kind"] == ("code" if is_undone else "undone"):
            raise DamagedCell('This cell has both "agent code" and "agent undone". Make its dividers say the same.')
        body = lines[at + 1 : end]
        code = "\n".join(body if divider["kind"] == "code" else map(_uncommented, body)).strip("\n").rstrip()
        if code:
            sections.append(Section(code, divider["kind"] == "scratch"))
    head = "\n".join(lines[:start]).rstrip("\n")
    return TurnSource(head, tuple(sections), first["prompt"] or "", first["code"] or "", is_undone)


def _dividers(lines: Sequence[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each divider after its index. One that the prompt quotes between fences is only text."""
    fences = [index for index, line in enumerate(lines) if line.rstrip() == "```"]
    quoted_until, is_in_prompt = -1, True
    for index, line in enumerate(lines):
        if index <= quoted_until:
            continue
        if is_in_prompt and line.startswith("```"):
            quoted_until = next((at for at in fences if at > index), -1)
        elif divider := _DIVIDER.fullmatch(line):
            is_in_prompt = False
            yield index, divider
        elif _LIKE_A_DIVIDER.match(line):
            raise DamagedCell(
                f'"{line.strip()[:60]}" looks like a damaged divider. Write it as "# ---- agent code ----", '
                "or put it between lines of ``` if it is part of your prompt."
            )


def commented(code: str) -> str:
    return "\n".join(f"# {line}" if line else "#" for line in code.split("\n"))


def _uncommented(line: str) -> str:
    if line.strip() and not line.startswith("#"):
        raise DamagedCell(
            f'"{line.strip()[:60]}" stands among code that is commented out. '
            'Comment it out too, or put "# ---- agent code ----" above it.'
        )
    return line.removeprefix("#").removeprefix(" ")
