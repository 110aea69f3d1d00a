"""Small files that are replaced atomically, so that a crash leaves either the old content or the new."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from hypervisor.protocol.errors import HostError


def replace_file(path: Path, content: bytes, *, durable: bool = True, mode: int = 0o600) -> None:
    """Without `durable`, the new content survives a crash of the process, but perhaps not a power cut."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    with temporary.open("wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())

    temporary.replace(path)
    if durable:
        flush(path.parent)


def write_record(path: Path, record: dict[str, Any], *, durable: bool = True) -> None:
    replace_file(path, json.dumps(record).encode(), durable=durable)


def read_record(path: Path, *, newest_format: int | None = None) -> dict[str, Any] | None:
    """Returns None if the record is missing, or was lost to a power cut before it was flushed."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if newest_format and record["format"] > newest_format:
        raise HostError(f"{path} was written by a newer Sandglass. Upgrade this one.")
    return record


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_folders(folders: list[Path]) -> None:
    """Flushes each folder with its files and its own name. What is missing, or is deleted meanwhile, is skipped."""
    files = [path for folder in folders for path in folder.glob("*")]
    for path in (*files, *folders, *{folder.parent for folder in folders}):
        with contextlib.suppress(FileNotFoundError):
            flush(path)
