"""The Landlock rules: the only files and folders that a confined copy may read, and the one in which it may write."""

import contextlib
import glob
import os
import site
import stat
import sys
import sysconfig
from collections.abc import Iterator

import py_landlock as landlock
from py_landlock import AccessFs as Access
from py_landlock.abi import get_supported_fs
from py_landlock.prctl import set_no_new_privs

from .terms import Confinement

_SYSTEM = """/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /usr/share /usr/local/share/fonts /etc/ld.so.cache
    /etc/localtime /etc/timezone /etc/fonts /etc/mime.types /etc/os-release /var/cache/fontconfig /dev/urandom /dev/zero
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/self/cgroup /proc/self/maps /proc/self/stat /proc/self/statm
    /proc/self/status /sys/devices/system/cpu /sys/devices/system/node /sys/fs/cgroup
    ~/.fonts ~/.local/share/fonts ~/.matplotlib"""
_READ = Access.READ_FILE | Access.READ_DIR
_OWN = _READ | Access.WRITE_FILE | Access.TRUNCATE | Access.MAKE_REG | Access.MAKE_DIR | Access.REFER
_OWN |= Access.REMOVE_FILE | Access.REMOVE_DIR
_OF_A_FILE = Access.READ_FILE | Access.WRITE_FILE | Access.TRUNCATE


def pythons_own() -> list[str]:
    """Return the real paths of what Python and its libraries need to read. None holds the user's own work."""
    found = [*map(os.path.expanduser, _SYSTEM.split()), *_installed(), *_of_matplotlib()]
    users = [os.path.join(os.path.realpath(folder), "") for folder in (os.getcwd(), os.path.expanduser("~"))]
    real = dict.fromkeys(map(os.path.realpath, found))
    return [path for path in real if not any(folder.startswith(os.path.join(path, "")) for folder in users)]


def _installed() -> Iterator[str]:
    yield from (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    yield from (entry for entry in sys.path if str(entry).endswith(("site-packages", "dist-packages", "lib-dynload")))
    yield from filter(None, [sys.pycache_prefix])
    for prefix in {sys.prefix, sys.base_prefix} - {"/usr"}:
        yield from (os.path.join(prefix, name) for name in ("lib", "lib64", "fonts"))
        shared = glob.glob(os.path.join(glob.escape(prefix), "share", "*"))
        yield from (path for path in shared if os.path.basename(path) != "jupyter")  # a kernel's spec may hold keys


def _of_matplotlib() -> Iterator[str]:
    for variable, usual in (("XDG_CACHE_HOME", "~/.cache"), ("XDG_CONFIG_HOME", "~/.config")):
        yield os.path.join(os.environ.get(variable) or os.path.expanduser(usual), "matplotlib")
    yield from filter(None, [os.environ.get("MPLCONFIGDIR")])


def has_font_cache() -> bool:
    """Whether matplotlib has made its folders and its list of fonts. A confined copy could not."""
    cache, config, *chosen = _of_matplotlib()
    cache, config = chosen * 2 or (cache, config)
    return os.path.isdir(config) and bool(glob.glob(os.path.join(glob.escape(cache), "fontlist*.json")))


def restrict(terms: Confinement, own_folder: str) -> None:
    """Apply the rules to this process for good. It must have only one thread."""
    known = get_supported_fs(landlock.get_abi_version())
    ruleset = landlock.create_ruleset(landlock.RulesetAttr(handled_access_fs=known))
    grants = [(path, _READ) for path in (*pythons_own(), *terms.readable)]
    grants += [(path, Access.READ_DIR) for path in terms.listable]
    grants += [(os.devnull, _OF_A_FILE), (own_folder, _OWN)]
    for path, access in grants:
        with contextlib.suppress(OSError):  # it is gone, so nothing is granted
            _grant(ruleset, path, int(access) & int(known))
    set_no_new_privs()
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


def _grant(ruleset: landlock.RulesetFd, path: str, access: int) -> None:
    handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISDIR(os.fstat(handle).st_mode):
            access &= int(_OF_A_FILE)
        if access:
            landlock.add_rule(ruleset, landlock.PathBeneathAttr(allowed_access=access, parent_fd=handle))
    finally:
        os.close(handle)
