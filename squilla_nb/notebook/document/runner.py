"""Finds the notebook that papermill or nbconvert runs. They tell the kernel nothing, so we read their command line."""

import functools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

INPUT_VARIABLE = "PAPERMILL_INPUT_PATH"  # which --inject-paths defines, as a caller in Python can
_PROGRAM = re.compile(r"(papermill)|(?:jupyter-)?nbconvert|jupyter-execute")
_TAKES_TWO = ("-p", "--parameters", "-r", "--parameters_raw")
log = logging.getLogger("squilla_nb")


@dataclass(frozen=True)
class RunnerCommand:
    """What a command line says. Its paths are as they were typed."""

    notebook: str | None
    output: str | None = None
    cwd: str | None = None
    options: tuple[str, ...] = ()  # papermill's, among which are its parameters


@dataclass(frozen=True)
class Runner:
    """The program that started this kernel. `notebook` is None if it names none that we can find."""

    notebook: Path | None
    command: RunnerCommand

    @property
    def has_cleared_its_input(self) -> bool:
        """Whether papermill writes to the file that it runs. It then drops the outputs before the first cell."""
        output = self.command.output
        return output is not None and os.path.normpath(output) == os.path.normpath(self.command.notebook or "")


def parsed(words: Sequence[str]) -> RunnerCommand | None:
    """Return what a command line runs, or None if it is another program's."""
    position = 0
    if words and PureWindowsPath(words[0]).name.lower().startswith(("python", "pypy")):
        position = 1
        while position < len(words) and words[position].startswith("-"):
            position += 2 if words[position] in ("-X", "-W") else 1
    if position >= len(words) or not (program := _PROGRAM.fullmatch(PureWindowsPath(words[position]).stem)):
        return None
    arguments = words[position + 1 :]
    return _of_papermill(arguments) if program[1] else _of_nbconvert(arguments)


def _of_papermill(arguments: Sequence[str]) -> RunnerCommand:
    paths: list[str] = []
    options: list[str] = []
    cwd = None
    words = iter(arguments)
    for word in words:
        if word in _TAKES_TWO:
            options += [word, next(words, ""), next(words, "")]
        elif word == "--cwd" or word.startswith("--cwd="):
            cwd = word.partition("=")[2] or next(words, None)
        elif word.endswith(".ipynb") or word == "-":
            paths.append(word)
        else:
            options.append(word)
    notebook, output, *_ = [*paths, None, None]
    return RunnerCommand(notebook, output, cwd, tuple(options))


def _of_nbconvert(arguments: Sequence[str]) -> RunnerCommand:
    """It may be given several notebooks, and then we can't tell which one this is."""
    named = zip(["", *arguments], arguments, strict=False)
    paths = [word for before, word in named if word.endswith(".ipynb") and word[0] != "-" and before != "--output"]
    return RunnerCommand(paths[0] if len(paths) == 1 else None)


@functools.cache
def runner() -> Runner | None:
    """Return the program that started this kernel, or None if it is not one of these."""
    if not (parent := os.environ.get("JPY_PARENT_PID")):
        return None

    import psutil

    try:
        # On Windows the variable is no process id, and a virtual environment's launcher may stand in between.
        parents = psutil.Process().parents()
        for process in [process for process in parents if str(process.pid) == parent] or parents[:2]:
            if command := parsed(process.cmdline()):
                return Runner(located(command.notebook or "", Path(process.cwd()), command.cwd), command)
    except (psutil.Error, OSError) as error:
        log.debug("The command that started this kernel can't be read: %s", error)
    return None


def located(typed: str, here: Path, moved_by: str | None) -> Path | None:
    """Return the file that a path meant where it was typed. With --cwd, papermill has since left that folder."""
    paths = (Path(os.path.abspath(folder / typed)) for folder in _typed_in(here, moved_by))
    return next((path for path in paths if path.suffix == ".ipynb" and os.path.isfile(path)), None)


def _typed_in(here: Path, moved_by: str | None) -> Iterator[Path]:
    """Yield the folders from which that move leads here. The shell's own comes first, unless it is out of date."""
    if moved_by is None:
        yield here
        return
    for folder in (Path(os.environ.get("PWD", here)), here, *here.parents):
        if os.path.realpath(folder / moved_by) == os.path.realpath(here):
            yield folder
