"""Reads the local file that reproduces a bug, and works out how to run it."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from sandglass.errors import Invalid, TooLarge
from sandglass.text import decode_text

MAX_BYTES = 16 * 2**20

_INTERPRETERS = {".py": "python3", ".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "bash"}


class Reproduction(NamedTuple):
    # The file's name, reduced to characters that are safe in a shell and in a Python module's name.
    name: str
    content: bytes
    is_text: bool = True


def read_reproduction(path: Path, *, has_run_command: bool) -> Reproduction:
    """A script must be UTF-8. A file that the user's own command reads may be binary, and is sent unchanged."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLarge("A reproduction can be at most 16 MiB. Download its data in the set-up command.")

    name = re.sub(r"[^A-Za-z0-9_.]", "_", path.name)[-100:]
    has_script_suffix = path.suffix.lower() in _INTERPRETERS
    try:
        text = decode_text(content, f"The reproduction {path}")
    except Invalid:
        if has_script_suffix or not has_run_command:
            raise
        return Reproduction(name, content, is_text=False)

    if not text.strip():
        raise Invalid(f"The reproduction {path} is empty.")
    # With Windows line endings a script would fail on both sides, and look like a bug that is not fixed.
    if has_script_suffix or text.startswith("#!"):
        content = text.replace("\r\n", "\n").encode()
    return Reproduction(name, content)


def command_for(reproduction: Reproduction) -> str:
    """Returns the shell line that runs the file, which the sandbox knows as `$REPRO`."""
    name = reproduction.name
    suffix = Path(name).suffix.lower()
    if suffix == ".py" and re.fullmatch(r"test_.*|.*_test\.py", name):
        return 'python3 -c "import pytest" || exit 127; python3 -m pytest -q "$REPRO"'
    if reproduction.content.startswith(b"#!"):
        return '"$REPRO"'
    if suffix in _INTERPRETERS:
        return f'{_INTERPRETERS[suffix]} "$REPRO"'
    raise Invalid(
        f"Sandglass cannot tell how to run {shlex.quote(name)}. Give it a #! line, or say how with --run."
    )
