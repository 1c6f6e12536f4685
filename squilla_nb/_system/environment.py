"""The environment variables under which `python` and `pip` in a shell are this process's own."""

import os
import sys
import sysconfig
from pathlib import Path


def with_this_python() -> dict[str, str]:
    """Return our environment, as if this Python's had been activated.

    The scripts in bin/ stand in where it has no `python` or `pip`, as the shell would otherwise find another one's.
    """
    path = os.environ.get("PATH", os.defpath)
    is_virtual = sys.prefix != sys.base_prefix
    folders = dict.fromkeys([os.path.dirname(sys.executable), sysconfig.get_path("scripts")])
    if not is_virtual and not Path(sys.prefix, "conda-meta").is_dir():  # /usr/bin must not hide the user's programs
        folders = dict.fromkeys(folder for folder in folders if folder not in path.split(os.pathsep))
    env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    env["PATH"] = os.pathsep.join([*folders, str(Path(__file__).with_name("bin")), path])
    env["SQUILLA_PYTHON"] = sys.executable
    return env | ({"VIRTUAL_ENV": sys.prefix} if is_virtual else {})
