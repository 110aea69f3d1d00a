"""Reads the text files that a subcommand is given, and saves what it downloads."""

import sys
from collections.abc import Iterable
from typing import IO

from sandglass.cli.local_files import write_file
from sandglass.errors import TooLarge
from sandglass.text import decode_text

MAX_TEXT_BYTES = 1024 * 1024


def read_text(file: IO[bytes]) -> str:
    name = "Standard input" if file.name == "<stdin>" else f"The file {file.name}"
    content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise TooLarge(f"{name} is larger than the limit of 1 MiB.")
    return decode_text(content, name)


def save(chunks: Iterable[bytes], path: str | None) -> None:
    """Writes to standard output, or to a file that appears only once it is complete."""
    if path is None:
        sys.stdout.buffer.writelines(chunks)
    else:
        write_file(path, chunks)
