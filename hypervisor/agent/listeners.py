"""Lists the TCP ports on which the guest's programs listen."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

MAX_LISTENERS = 200

_LISTENING = "0A"


def list_listeners() -> dict[str, Any]:
    found = sorted(_listening_sockets())[:MAX_LISTENERS]
    owners = _owners({inode for _, _, inode in found})
    return {
        "listeners": [
            {"port": port, "address": address, "program": _program(owners.get(inode))}
            for port, address, inode in found
            if owners.get(inode) != "1"
        ]
    }


def _listening_sockets() -> Iterator[tuple[int, str, str]]:
    for family, table in ((socket.AF_INET, "tcp"), (socket.AF_INET6, "tcp6")):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as rows:
            for row in map(str.split, rows):
                if row[3] == _LISTENING:
                    address, _, port = row[1].partition(":")
                    # Each four bytes are in the processor's order.
                    packed = b"".join(
                        bytes.fromhex(address[n : n + 8])[::-1] for n in range(0, len(address), 8)
                    )
                    yield int(port, 16), socket.inet_ntop(family, packed), f"socket:[{row[9]}]"


def _owners(inodes: set[str]) -> dict[str, str]:
    """Of several processes that share a socket, the oldest is taken."""
    owners: dict[str, str] = {}
    for pid in sorted(filter(str.isdecimal, os.listdir("/proc")), key=int):
        if len(owners) == len(inodes):
            break
        with contextlib.suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if (target := os.readlink(f"/proc/{pid}/fd/{number}")) in inodes:
                        owners.setdefault(target, pid)
    return owners


def _program(pid: str | None) -> str:
    """The arguments are left out, since they may hold a secret."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", errors="replace") as line:
        return os.path.basename(line.read(4096).partition("\0")[0].partition(" ")[0])[:60]
    return ""
