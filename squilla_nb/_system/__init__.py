"""Everything that differs between operating systems. The modules of each system define all of these names."""

import sys

if sys.platform == "win32":
    from . import windows as _processes
    from . import windows_files as _files
else:
    from . import posix as _processes
    from . import posix_files as _files

LOOPS_HANDLE_SIGNALS = _processes.LOOPS_HANDLE_SIGNALS
interrupt_main_thread = _processes.interrupt_main_thread
allow_waking = _processes.allow_waking
wake_main_thread = _processes.wake_main_thread
new_background_loop = _processes.new_background_loop
after_fork = _processes.after_fork

ProcessTree = _processes.ProcessTree
on_terminate = _processes.on_terminate
readable = _processes.readable
output_decoder = _processes.output_decoder
split_command = _processes.split_command
join_command = _processes.join_command

SHELL = _processes.SHELL
SHELL_LANGUAGE = _processes.SHELL_LANGUAGE
shell_command = _processes.shell_command
SHELL_ENV = _processes.SHELL_ENV

keep_owner = _files.keep_owner
locked = _files.locked
replace = _files.replace
check_path = _files.check_path
real_path = _files.real_path
is_link = _files.is_link
as_on_posix = _files.as_on_posix
copy_some = _files.copy_some
folder_of = _files.folder_of
