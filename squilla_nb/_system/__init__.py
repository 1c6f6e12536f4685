"""Everything that differs between operating systems. `posix.py` and `windows.py` each define all of these names."""

import sys

if sys.platform == "win32":
    from . import windows as _this_system
else:
    from . import posix as _this_system

LOOPS_HANDLE_SIGNALS = _this_system.LOOPS_HANDLE_SIGNALS
interrupt_main_thread = _this_system.interrupt_main_thread
allow_waking = _this_system.allow_waking
wake_main_thread = _this_system.wake_main_thread
after_fork = _this_system.after_fork

ProcessTree = _this_system.ProcessTree
on_terminate = _this_system.on_terminate
readable = _this_system.readable
output_decoder = _this_system.output_decoder
split_command = _this_system.split_command

SHELL = _this_system.SHELL
SHELL_LANGUAGE = _this_system.SHELL_LANGUAGE
shell_command = _this_system.shell_command
SHELL_ENV = _this_system.SHELL_ENV

keep_owner = _this_system.keep_owner
locked = _this_system.locked
replace = _this_system.replace
check_path = _this_system.check_path
