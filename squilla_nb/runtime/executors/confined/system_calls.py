"""The seccomp filter: the only system calls that a confined copy may make. Landlock decides which paths they reach."""

import errno
import functools
import os
import socket
from collections.abc import Iterator

import pyseccomp as seccomp

_ON_DESCRIPTORS = """read readv pread64 preadv preadv2 write writev pwrite64 pwritev lseek close dup dup2 dup3 pipe
    pipe2 fstat fstatfs fsync fdatasync ftruncate fallocate fadvise64 readahead getdents getdents64 sendfile eventfd2
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    sendto recvfrom getsockname"""
_ON_PATHS = """stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat getcwd chdir fchdir
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2"""
_ON_ITSELF = """brk mmap munmap mremap mprotect madvise msync mincore membarrier futex rseq set_robust_list exit
    exit_group rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall alarm setitimer getitimer umask
    getpid getppid gettid getuid geteuid getgid getegid getgroups getrlimit getrusage times uname sysinfo getrandom
    getcpu sched_yield sched_getaffinity nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time"""
_SEEM_ABSENT = "clone3 openat2 flock copy_file_range"  # their callers then use an older call, or do without
_FCNTL_COMMANDS = (0, 1, 2, 3, 4, 5, 6, 1030)  # duplicating, flags, and the locks that SQLite takes to read
_IOCTL_COMMANDS = (0x5401, 0x5413, 0x5421, 0x5450, 0x5451)  # isatty, a terminal's size, and flags
_CLONE_THREAD = 0x10000
_ACCESS_MODE, _SOCKET_TYPE = 0b11, 0b1111

FUTEX = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "futex")


def _equals(position: int, value: int) -> seccomp.Arg:
    return seccomp.Arg(position, seccomp.EQ, value)


def _masked(position: int, mask: int, value: int) -> seccomp.Arg:
    return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)


def _allowed() -> Iterator[tuple[str, list[seccomp.Arg]]]:
    for name in f"{_ON_DESCRIPTORS} {_ON_PATHS} {_ON_ITSELF}".split():
        yield name, []
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, [_masked(flags, _ACCESS_MODE | os.O_TRUNC, os.O_RDONLY)]  # an early Landlock misses truncation
        yield name, [_masked(flags, _ACCESS_MODE, os.O_WRONLY)]
        yield name, [_masked(flags, _ACCESS_MODE, os.O_RDWR)]
    for command in _FCNTL_COMMANDS:
        yield "fcntl", [_equals(1, command)]
    for command in _IOCTL_COMMANDS:
        yield "ioctl", [_equals(1, command)]
    yield "clone", [_masked(0, _CLONE_THREAD, _CLONE_THREAD)]  # so the copy stays one process
    yield "prlimit64", [_equals(2, 0)]  # reading a limit
    # An event loop needs such a pair. Unlike any other socket, it can't be given an address to send to.
    yield "socketpair", [_equals(0, socket.AF_UNIX), _masked(1, _SOCKET_TYPE, socket.SOCK_STREAM)]


@functools.cache
def allow_list() -> seccomp.SyscallFilter:
    """Return the filter. It is made once, in the kernel, and never loaded there."""
    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules = [(seccomp.ALLOW, name, conditions) for name, conditions in _allowed()]
    rules += [(seccomp.ERRNO(errno.ENOSYS), name, []) for name in _SEEM_ABSENT.split()]
    for action, name, conditions in rules:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:  # else this libseccomp is older than the call
            calls.add_rule(action, name, *conditions)
    return calls


def restrict() -> None:
    """Apply the filter to this process for good. It may signal only itself, as abort() does."""
    calls = allow_list()
    calls.add_rule(seccomp.ALLOW, "tgkill", _equals(0, os.getpid()))
    calls.load()
