"""The Linux system calls that Python's standard library lacks."""

import ctypes
import fcntl
import os
import struct

MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOATIME = 1024
MS_BIND = 4096
MS_MOVE = 8192
MS_REC = 16384
MS_SLAVE = 1 << 19

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_MNT_DETACH = 2
_PIDFD_GETFD = 438
_PR_SET_NAME = 15
_REBOOT_POWER_OFF = 0x4321FEDC

_libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = (
        os.fsencode(source),
        os.fsencode(target),
        kind.encode(),
        ctypes.c_ulong(flags),
        options.encode(),
    )
    _check(_libc.mount(*arguments), target)


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), _MNT_DETACH), target)


def enter_root(directory: str) -> None:
    """Makes `directory` the root of the whole machine, and unmounts the old root."""
    os.chdir(directory)
    _check(_libc.pivot_root(b".", b"."), directory)
    unmount(".")
    os.chdir("/")


def leave_network() -> None:
    _check(_libc.unshare(_CLONE_NEWNET), "a network namespace")


def join_network(namespace: int) -> None:
    _check(_libc.setns(namespace, _CLONE_NEWNET), "a network namespace")


def bring_up(any_socket: int, interface: bytes) -> None:
    fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", interface, _IFF_UP))


def copy_descriptor(process: int, descriptor: int) -> int:
    """`process` is a pidfd."""
    return _check(_libc.syscall(_PIDFD_GETFD, process, descriptor, 0), "another process's descriptor")


def disconnect(any_socket: int) -> None:
    """Connecting to no address aborts a socket's connection."""
    _check(_libc.connect(any_socket, bytes(16), 16), "a connection")


def set_process_name(name: str) -> None:
    _check(_libc.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0), name)


def sync_file_system(descriptor: int) -> None:
    _check(_libc.syncfs(descriptor), "sync")


def trim_heap() -> None:
    _libc.malloc_trim(0)


def open_inotify() -> int:
    return _check(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")


def add_watch(inotify: int, path: str, events: int) -> int:
    return _check(_libc.inotify_add_watch(inotify, os.fsencode(path), ctypes.c_uint32(events)), path)


def remove_watch(inotify: int, number: int) -> None:
    _check(_libc.inotify_rm_watch(inotify, number), "inotify")


def power_off() -> None:
    _check(_libc.reboot(_REBOOT_POWER_OFF), "power off")


def _check(result: int, subject: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), subject)
    return result
