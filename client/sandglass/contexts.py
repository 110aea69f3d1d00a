"""Packs a folder as a build's context, without what its .dockerignore lists."""

import os
import sys
import tarfile
from pathlib import Path
from typing import IO

from e2b_dockerfile_utils import PatternMatcher

from sandglass.errors import Invalid
from sandglass.text import decode_text

_NAMES = ("Dockerfile", "Containerfile", "dockerfile")


def find_dockerfile(folder: Path, file: Path | None) -> Path:
    """As in Docker, `file` is relative to the current folder. Failing that, it is looked for in the context."""
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder. Give the folder that has the files to build from.")
    for path in [file, folder / file] if file else [folder / name for name in _NAMES]:
        if path.is_file():
            return path
    raise Invalid(f"There is no {file or folder / _NAMES[0]}. Give the Dockerfile's path.")


def read_dockerfile(path: Path) -> str:
    return decode_text(path.read_bytes(), str(path))


def pack(folder: Path, dockerfile: Path, into: IO[bytes]) -> None:
    ignored = _rules_of(folder, dockerfile)
    with tarfile.open(fileobj=into, mode="w") as archive:
        for parent, folders, files in os.walk(folder, onerror=_raise):
            names = {name: Path(parent, name).relative_to(folder).as_posix() for name in (*folders, *files)}
            kept = {name: path for name, path in sorted(names.items()) if not ignored.matches(path)}
            folders[:] = [name for name in folders if name in kept or ignored.may_match_under(names[name])]
            for name, path in kept.items():
                archive.add(os.path.join(parent, name), path, recursive=False, filter=_portable)


def _rules_of(folder: Path, dockerfile: Path) -> PatternMatcher:
    for path in (dockerfile.with_name(f"{dockerfile.name}.dockerignore"), folder / ".dockerignore"):
        if path.is_file():
            lines = decode_text(path.read_bytes(), str(path)).splitlines()
            try:
                return PatternMatcher(lines, backslash_is_separator=sys.platform == "win32")
            except ValueError as error:
                raise Invalid(f"{path}: {error}.") from None
    return PatternMatcher([])


def _portable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Windows has no mode that marks a script, so there every file gets one, as with Docker."""
    member.mtime, member.mode = int(member.mtime), 0o755 if sys.platform == "win32" else member.mode
    return member


def _raise(error: OSError) -> None:
    raise error
