"""Reads the text that a command is given, and saves what it fetches."""

import sys
from collections.abc import Iterable
from typing import IO

from sandglass.cli.local_files import write_named


def read_text(file: IO[bytes]) -> str:
    """Windows may have saved it as UTF-16."""
    content = file.read(1024 * 1024)
    return content.decode(
        "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace"
    )


def save(pieces: Iterable[bytes], path: str | None) -> None:
    """To standard output, or to a file that appears only once it is whole."""
    if path is None:
        sys.stdout.buffer.writelines(pieces)
    else:
        write_named(path, pieces)
