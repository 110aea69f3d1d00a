"""Writes a guest's host name, its machine id, and the settings that come from its host.

The user may change or break these files, and the disk may be full. Neither prevents a start. A record on the
disk lists what the agent wrote, so that the agent can tell its own text from the user's.
"""

import contextlib
import json
import os
import re
import socket

from .layout import STATE

_RECORD = f"{STATE}/written.json"
_MACHINE_ID = "/etc/machine-id"

# Patterns that recognise a file written by a host, on a disk that has no record of the file.
_HOST_WRITTEN_PATTERNS = {
    "pip.conf": r"\[global\]\nindex-url = \S+\n(extra-index-url = .+\n)?(trusted-host = .+\n)?",
    "npmrc": r"(registry=\S+\n)+",
    "90sandglass": r"(Acquire::.+\n)+",
}


def is_first_boot() -> bool:
    return not os.path.lexists(_RECORD)


def set_identity(host_name: str, machine_id: str) -> None:
    """Sets the host name. The files are written once per sandbox: on a new disk, or on a copy of another's disk."""
    socket.sethostname(host_name)

    written, line = _read_record(), f"{machine_id}\n"
    with contextlib.suppress(OSError):
        if written.get(_MACHINE_ID) == line:
            return
        if _read(_MACHINE_ID) != line:
            hosts = [
                each for each in (_read("/etc/hosts") or "").splitlines() if each.split()[:1] != ["127.0.1.1"]
            ]
            if not any("localhost" in each.split() for each in hosts):
                hosts = ["127.0.0.1\tlocalhost", "::1\tlocalhost", *hosts]
            replace_file("/etc/hosts", "\n".join([*hosts, f"127.0.1.1\t{host_name}\n"]))
            replace_file("/etc/hostname", f"{host_name}\n")
            replace_file(_MACHINE_ID, line)
        replace_file(_RECORD, json.dumps(written | {_MACHINE_ID: line}))


def write_settings(files: dict[str, str]) -> None:
    """Writes the host's name server and mirror settings.

    Empty content removes the file. A file that the user has changed is left alone.
    """
    written = _read_record()
    now = dict(written)
    for path, content in files.items():
        # Scripts tell a distribution by this folder.
        if path.startswith("/etc/apt/") and not os.path.isdir("/etc/apt"):
            continue
        with contextlib.suppress(OSError):
            if _update(path, content, written.get(path)):
                now[path] = content
            else:
                now.setdefault(path, "")

    if now != written:
        with contextlib.suppress(OSError):
            replace_file(_RECORD, json.dumps(now))


def _update(path: str, content: str, last_written: str | None) -> bool:
    """Brings one file up to date. Returns False, and changes nothing, if the user has changed the file."""
    found = _read(path)
    if found == content:
        return True
    if found is None or os.path.islink(path):
        return False

    if found != (last_written or ""):
        if last_written is not None or not re.fullmatch(
            _HOST_WRITTEN_PATTERNS.get(os.path.basename(path), ""), found
        ):
            return False
        # The file only matches the host's pattern and could be the user's, so keep a backup.
        replace_file(f"{path}.bak", found)

    if content:
        replace_file(path, content)
    else:
        os.unlink(path)
    return True


def _read_record() -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if isinstance(record := json.loads(_read(_RECORD) or ""), dict):
            return record
    return {}


def _read(path: str) -> str | None:
    """Returns the file's text, an empty string if the file is missing, or None if it is not a regular file."""
    if not os.path.isfile(path):
        return None if os.path.lexists(path) else ""
    with open(path, errors="surrogateescape", newline="") as file:
        return file.read()


def replace_file(path: str, text: str) -> None:
    """Replaces the file atomically, because a half-written file would later be mistaken for the user's."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{os.path.realpath(path)}.sandglass~"
    with open(temporary, "w", errors="surrogateescape") as file:
        file.write(text)
    os.replace(temporary, temporary.removesuffix(".sandglass~"))
