"""Gives a guest the names that tell it from every other."""

import contextlib
import re

from . import syscalls


def assume_identity(host_name: str, machine_id: str) -> None:
    syscalls.set_host_name(host_name)

    # These files are the user's to change or break, and the disk may be full. Neither stops a start.
    with contextlib.suppress(OSError):
        if _read("/etc/machine-id").strip() == machine_id:
            return

        hosts = re.sub(r"(?m)^127\.0\.1\.1\s.*\n", "", _read("/etc/hosts"))
        _write("/etc/hosts", f"{hosts}127.0.1.1\t{host_name}\n")
        _write("/etc/hostname", f"{host_name}\n")
        _write("/etc/machine-id", f"{machine_id}\n")


def _read(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()


def _write(path: str, text: str) -> None:
    with open(path, "w", errors="surrogateescape") as file:
        file.write(text)
