"""Configures a microVM's network interface, which gets another address when the machine is restored."""

import contextlib
import fcntl
import os
import socket
import struct
from collections.abc import Iterator

from . import syscalls

_SIOCSIFADDR, _SIOCSIFNETMASK, _SIOCADDRT = 0x8916, 0x891C, 0x890B
_RTF_UP_GATEWAY = 3


def configure(address: str, prefix: int, gateway: str, former_addresses: list[str]) -> None:
    """The former addresses stay, so that a server which has bound one still answers from inside."""
    anywhere = _packed("0.0.0.0")
    route = struct.pack("8x16s16s16sH62x", anywhere, _packed(gateway), anywhere, _RTF_UP_GATEWAY)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        _set_address(control, "eth0", address, prefix)
        for number, former in enumerate(former_addresses):
            _set_address(control, f"eth0:{number}", former, 32)
        with contextlib.suppress(FileExistsError):
            fcntl.ioctl(control, _SIOCADDRT, route)


def reset_connections(own_addresses: list[str]) -> None:
    """Breaks the TCP connections to the outside, which would otherwise hang until they time out."""
    for connection in _sockets():
        with connection, contextlib.suppress(OSError):
            if (
                connection.family in (socket.AF_INET, socket.AF_INET6)
                and connection.proto == socket.IPPROTO_TCP
            ):
                ends = (connection.getsockname(), connection.getpeername())
                near, far = (end[0].removeprefix("::ffff:") for end in ends)
                if near in own_addresses and far not in own_addresses:
                    syscalls.disconnect(connection.fileno())


def _sockets() -> Iterator[socket.socket]:
    """Yields a copy of each socket that any process has."""
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(os.pidfd_open(int(pid)), "rb", buffering=0) as process:
            for number in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{number}").startswith("socket:"):
                        yield socket.socket(fileno=syscalls.copy_descriptor(process.fileno(), int(number)))


def _set_address(control: socket.socket, interface: str, address: str, prefix: int) -> None:
    mask = socket.inet_ntoa((2**32 - 2 ** (32 - prefix)).to_bytes(4))
    for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, mask)):
        fcntl.ioctl(control, request, struct.pack("16s24s", interface.encode(), _packed(value)))


def _packed(address: str) -> bytes:
    return struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(address))
