"""Makes network namespaces, and the sockets and tap devices that belong to one."""

import ctypes
import fcntl
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_CLONE_NEWNET = 0x40000000
_TUNSETIFF = 0x400454CA
_TAP_WITH_OFFLOADS = 0x0002 | 0x1000 | 0x4000

_libc = ctypes.CDLL(None, use_errno=True)


def inside(namespace: Path | None, action: Callable[[], T]) -> T:
    """Runs `action` in the namespace, or in a new one if it is None.

    A network namespace is a property of a thread, so the action runs on a throwaway thread.
    """

    def enter_and_act() -> T:
        if namespace is None:
            failed = _libc.unshare(_CLONE_NEWNET)
        else:
            with namespace.open() as handle:
                failed = _libc.setns(handle.fileno(), _CLONE_NEWNET)
        if failed:
            raise OSError(ctypes.get_errno(), f"No network namespace: {os.strerror(ctypes.get_errno())}")
        return action()

    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(enter_and_act).result()


def new_namespace() -> int:
    """Returns a new namespace, which lasts only while a descriptor or process holds it, so a crash cannot leak it."""

    def make() -> int:
        disable_ipv6()
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    return inside(None, make)


def disable_ipv6(interface: str = "default") -> None:
    if (switch := Path(f"/proc/sys/net/ipv6/conf/{interface}/disable_ipv6")).exists():
        switch.write_text("1")


def open_tap(name: str) -> int:
    """Creates a tap device, which lasts while the returned descriptor is open."""
    tap = os.open("/dev/net/tun", os.O_RDWR)
    try:
        fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITH_OFFLOADS))
    except OSError:
        os.close(tap)
        raise
    return tap
