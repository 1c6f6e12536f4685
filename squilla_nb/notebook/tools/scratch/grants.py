"""What a confined copy may read: what read_file may read unasked, and the code that the kernel can import."""

import contextlib
import os
import sys
import threading
import types
from collections.abc import Iterator
from pathlib import PurePath

from ....runtime.executors.confined.paths import pythons_own
from ....runtime.executors.confined.terms import Confinement
from ....tools.files.guarded import holds_keys, is_ours, own_folders
from ....tools.files.readable import Reach, ReadableFiles
from ....tools.files.workspace import Workspace
from ....types.errors import ToolError
from ...effects.locations import is_users_file
from ...flow.facts import CodeFacts

_files = ReadableFiles()
_searching = threading.Lock()  # the calls of one reply would each read the same folders


def terms_for(facts: CodeFacts, reach: Reach) -> tuple[Confinement, bool]:
    """Return the terms for some code, and whether they grant all that they might."""
    here, granted = os.path.realpath(os.getcwd()), pythons_own()
    inside = tuple(os.path.join(folder, "") for folder in (here, *granted))
    searched = [path for path in _search_path() if not os.path.join(path, "").startswith(inside)]
    code = {path for folder in searched for path in _importable_in(folder)} | set(_loaded_packages(inside))
    folders = {path for path in code if os.path.isdir(path) and not here.startswith(os.path.join(path, ""))}
    with _searching:
        found = [_files.under(folder, reach, granted) for folder in (here, *folders)]
    readable = [*(path for grants in found for path in grants.paths), *filter(os.path.isfile, code)]
    is_complete = all(grants.is_complete for grants in found)
    readable += [] if is_complete else _named_by(facts)
    ours = own_folders()

    def is_secret_file(path: str) -> bool:
        return holds_keys(PurePath(path)) or is_ours(PurePath(path), ours)

    return Confinement(readable, [here, *searched, *folders], is_secret_file, _matters), is_complete


def _matters(path: str) -> bool:
    return is_users_file(path, is_read=True) or holds_keys(PurePath(path))


def _search_path() -> set[str]:
    return {os.path.realpath(entry) for entry in sys.path if isinstance(entry, str) and os.path.isdir(entry)}


def _importable_in(folder: str) -> Iterator[str]:
    """Yield the modules and packages in a folder of sys.path. All else there is no more readable than anywhere."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            is_package = entry.is_dir(follow_symlinks=False) and os.path.exists(os.path.join(entry, "__init__.py"))
            if is_package or (entry.name.endswith((".py", ".so")) and not entry.is_symlink()):
                yield entry.path


def _loaded_packages(inside: tuple[str, ...]) -> Iterator[str]:
    """Yield the folders of the imported packages that lie elsewhere, as those of an editable install do."""
    for name, module in list(sys.modules.items()):
        folders = vars(module).get("__path__") if "." not in name and type(module) is types.ModuleType else None
        for folder in folders if type(folders) is list else ():
            if isinstance(folder, str) and not folder.startswith(inside):
                yield os.path.realpath(folder)


def _named_by(facts: CodeFacts) -> Iterator[str]:
    workspace = Workspace(".")
    for path in facts.paths:
        with contextlib.suppress(ToolError, ValueError):
            if os.path.isfile(path.text) and not workspace.is_guarded(path.text):
                yield str(workspace.resolve(path.text))
