"""Reads git's patches, to show them."""

import re
from dataclasses import dataclass, field

SHOWN_BYTES = 1024 * 1024
SHOWN_LINES_PER_FILE = 1500

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")


@dataclass
class FileChange:
    path: str
    status: str = "changed"
    old_path: str = ""
    added: int = 0
    removed: int = 0
    # Each is its kind, its number before and after, and its text.
    lines: list[tuple[str, int | None, int | None, str]] = field(default_factory=list)
    is_cut: bool = False


@dataclass(frozen=True)
class Changes:
    branch: str
    files: list[FileChange]
    is_cut: bool


def read_changes(branch: str, patch: bytes) -> Changes:
    """`patch` may have been cut off at `SHOWN_BYTES`."""
    lines = patch.decode(errors="replace").split("\n")[:-1]
    return Changes(branch, _parse(lines), is_cut=len(branch.encode()) + len(patch) >= SHOWN_BYTES)


def _parse(lines: list[str]) -> list[FileChange]:
    files: list[FileChange] = []
    old = new = 0
    for line in lines:
        if line.startswith("diff --git "):
            # Unless it is renamed, which a later line says, the two names are the same.
            files.append(FileChange(line[len(line) // 2 + 6 :].strip('"').removeprefix("b/")))
        elif not files:
            continue
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            _add_line(files[-1], "hunk", None, None, line)
        elif not files[-1].lines:
            _read_header(files[-1], line)
        elif (kind := {"+": "added", "-": "removed", " ": "same"}.get(line[:1])) is not None:
            _add_line(
                files[-1], kind, None if kind == "added" else old, None if kind == "removed" else new, line
            )
            old, new = old + (kind != "added"), new + (kind != "removed")
    return files


def _read_header(change: FileChange, line: str) -> None:
    if line.startswith(("new file", "deleted file")):
        change.status = line.split()[0]
    elif line.startswith("rename from "):
        change.status, change.old_path = "renamed", line.removeprefix("rename from ")
    elif line.startswith("rename to "):
        change.path = line.removeprefix("rename to ")


def _add_line(change: FileChange, kind: str, old: int | None, new: int | None, text: str) -> None:
    change.added += kind == "added"
    change.removed += kind == "removed"
    change.is_cut = len(change.lines) >= SHOWN_LINES_PER_FILE
    if not change.is_cut:
        change.lines.append((kind, old, new, text[:2000]))
