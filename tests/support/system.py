"""What a test needs to run alike on POSIX and on Windows."""

import os
import shlex
import signal
import subprocess
import sys

WINDOWS = sys.platform == "win32"


def command_line(argv):
    """The command as a user of this system would type it."""
    return (subprocess.list2cmdline if WINDOWS else shlex.join)([str(part) for part in argv])


def kill(pid):
    """End a process without letting it clean up."""
    os.kill(int(pid), signal.SIGTERM if WINDOWS else signal.SIGKILL)
