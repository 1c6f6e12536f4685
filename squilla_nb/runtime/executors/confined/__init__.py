"""Runs a function on a throw-away copy of this process, which Linux confines. This module imports on any system."""

import functools
import sys


@functools.cache
def why_unavailable() -> str:
    """Return why nothing can be confined here, or "" if it can. The first call loads the libraries."""
    if sys.platform != "linux":
        return "confining works only on Linux"
    try:
        import py_landlock
    except ImportError:
        return "the package py-landlock is not installed"
    try:
        py_landlock.get_abi_version()
    except (py_landlock.LandlockError, OSError):
        return "this system does not offer Landlock, which Linux has had since 5.13"
    try:
        from . import system_calls

        system_calls.allow_list()
    except ImportError:
        return "the package pyseccomp is not installed"
    except (RuntimeError, OSError, AttributeError):
        return "the system library libseccomp is missing or too old"
    return ""
