"""Writes the reference's tables of flags, commands and settings from the code: python -m scripts.reference"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from squilla_nb import cli
from squilla_nb.notebook import commands, flags
from squilla_nb.notebook.setup.settings import Squilla

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n\n)(?:\|.*\n)*")


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = [[cell.replace("|", r"\|").rstrip(".") for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def flag_table() -> str:
    return table(["Flag", "Meaning"], ([f"`{flag.usage}`", flag.meaning] for flag in flags.AGENT_FLAGS))


def command_table() -> str:
    rows = []
    for name, command in sorted(commands.COMMANDS.items()):
        usage = f"{name} {command.usage}".strip()
        rows.append([f"`{usage}`", command.run.__doc__ or ""])
    return table(["Command", "Does"], rows)


def program_table() -> str:
    rows = []
    for name, command in cli.main.commands.items():
        usage = " ".join([name, *command.collect_usage_pieces(click.Context(command))])
        rows.append([f"`squilla {usage}`", command.get_short_help_str(200)])
    return table(["Command", "Does"], rows)


def setting_table() -> str:
    rows = []
    for name, trait in Squilla.class_traits(config=True).items():
        is_plain = "By default" not in trait.help
        rows.append([f"`{name}`", f"`{trait.default()!r}`" if is_plain else "", trait.help])
    return table(["Setting", "Default", "Meaning"], rows)


TABLES = {"flags": flag_table, "commands": command_table, "program": program_table, "settings": setting_table}


def page() -> str:
    """Return the reference, with each generated table as the code now gives it."""
    return _GENERATED.sub(lambda found: found[1] + TABLES[found[2]](), PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
