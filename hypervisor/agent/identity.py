"""Gives a guest the names that tell it from every other, and its host's settings."""

import contextlib
import os
import re
import socket


def assume_identity(host_name: str, machine_id: str) -> None:
    socket.sethostname(host_name)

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


def write_settings(files: dict[str, str]) -> None:
    """The host's name server and mirrors. An empty file is removed."""
    for path, content in files.items():
        with contextlib.suppress(OSError):
            if not content:
                os.unlink(path)
            elif not os.path.exists(path) or _read(path) != content:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                _write(path, content)
