"""Reads the text files that a subcommand is given, and saves what it downloads."""

import io
import re
import sys
from collections.abc import Iterable
from typing import IO

from sandglass.cli.local_files import write_file
from sandglass.errors import Invalid, TooLarge
from sandglass.text import decode_text

MAX_TEXT_BYTES = 1024 * 1024


def read_text(file: IO[bytes]) -> str:
    name = "Standard input" if file.name == "<stdin>" else f"The file {file.name}"
    content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise TooLarge(f"{name} is larger than the limit of 1 MiB.")
    return decode_text(content, name)


def read_secret(label: str) -> str:
    """A secret is never an argument, since the shell's history and the process list would show it."""
    import typer

    if not sys.stdin.isatty():
        return read_text(sys.stdin.buffer)
    line: str = typer.prompt(label, hide_input=True, err=True)
    if re.fullmatch(r"\s*(-----BEGIN [\w ]+-----|\{)\s*", line):
        raise Invalid("That is only the first of several lines. Pass them from a file, with `< FILE`.")
    return line


def read_variables(file: IO[bytes]) -> dict[str, str]:
    """Unlike `dotenv_values`, this refuses a line that it cannot read. The error never quotes the line."""
    from dotenv.parser import parse_stream

    found = {}
    for key, value, (text, line), is_wrong in parse_stream(io.StringIO(read_text(file), newline=None)):
        if key is not None and value is not None and re.fullmatch(r"[A-Za-z_]\w*", key):
            found[key] = value
        elif key is not None or is_wrong:
            number = line + text.removesuffix(text.lstrip()).count("\n")
            raise Invalid(f"Line {number} of {file.name} is not like NAME=value.")
    return found


def save(chunks: Iterable[bytes], path: str | None) -> None:
    """Writes to standard output, or to a file that appears only once it is complete."""
    if path is None:
        sys.stdout.buffer.writelines(chunks)
    else:
        write_file(path, chunks)
