"""What a test needs to run alike on POSIX and on Windows."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

WINDOWS = sys.platform == "win32"
SLEEP = 'python -c "import time; time.sleep(600)"'  # for either shell
# For either shell: writes its process's id to the file "pid", and sleeps.
SLEEP_WITH_PID = (
    'python -c "import os, pathlib, time; '
    "pathlib.Path('p').write_text(str(os.getpid())); os.rename('p', 'pid'); time.sleep(600)\""
)

on_windows = pytest.mark.skipif(not WINDOWS, reason="it is about Windows")


def not_on_windows(reason):
    return pytest.mark.skipif(WINDOWS, reason=reason)


needs_links = not_on_windows("Windows lets only administrators make symbolic links, and Wine nobody")
needs_pipes = not_on_windows("Windows has no named pipes among its files")


def command_line(argv):
    """The command as a user of this system would type it."""
    return (subprocess.list2cmdline if WINDOWS else shlex.join)([str(part) for part in argv])


def kill(pid):
    """End a process without letting it clean up."""
    os.kill(int(pid), signal.SIGTERM if WINDOWS else signal.SIGKILL)
