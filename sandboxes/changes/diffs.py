"""Parses git's patches and line counts, for the pages that show changes.

The patch parser is our own because unidiff 1.0 rejects a patch that is cut off in a hunk, as every large patch is here.
unidiff also rejects a path that contains " b/", leaves quoted paths escaped, and calls an emptied file deleted.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

SHOWN_BYTES = 1024 * 1024
SHOWN_FILES = 1000
SHOWN_LINES_PER_FILE = 1500
SHOWN_CHARACTERS_PER_LINE = 2000

_FILE_HEADER = b"diff --git "
_HUNK_HEADER = re.compile(rb"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_NUMSTAT = re.compile(rb"(\d{1,12}|-)\t(\d{1,12}|-)\t(.*)", re.DOTALL)
_LINE_KINDS = {b"+": "added", b"-": "removed", b" ": "same"}


class Line(NamedTuple):
    kind: str
    old_number: int | None
    new_number: int | None
    text: str


@dataclass
class FileChange:
    # Paths stay bytes, since two names that are not UTF-8 can look the same as text.
    raw_path: bytes
    raw_old_path: bytes = b""
    # Empty if the patch was cut off before this file.
    status: str = ""
    added: int = 0
    removed: int = 0
    lines: list[Line] = field(default_factory=list)
    has_more_lines: bool = False
    has_partial_counts: bool = False

    @property
    def path(self) -> str:
        return self.raw_path.decode(errors="replace")

    @property
    def old_path(self) -> str:
        return self.raw_old_path.decode(errors="replace")


@dataclass(frozen=True)
class Changes:
    branch: str
    files: list[FileChange]
    # The patch is longer than `SHOWN_BYTES`.
    is_cut: bool
    # More files may have changed than `files` has.
    is_partial: bool

    @property
    def shown_files(self) -> list[FileChange]:
        return self.files[:SHOWN_FILES]


def read_changes(branch: str, patch: bytes) -> Changes:
    """Counts from the patch alone. If the patch was cut off at `SHOWN_BYTES`, the counts are marked as partial."""
    files, is_cut = _parse_patch(patch), len(patch) >= SHOWN_BYTES
    if files and is_cut:
        files[-1].has_more_lines = files[-1].has_partial_counts = True
    return Changes(branch, files, is_cut, is_partial=is_cut)


def with_counts(changes: Changes, numstat: bytes, *, is_partial: bool) -> Changes:
    """Takes the files and their counts from `git diff --numstat -z`, which also covers what the patch has lost."""
    in_patch = {file.raw_path: file for file in changes.files}
    files = _parse_numstat(numstat)
    for file in files:
        if shown := in_patch.get(file.raw_path):
            file.status, file.lines, file.has_more_lines = shown.status, shown.lines, shown.has_more_lines
        else:
            file.has_more_lines = True
    return Changes(changes.branch, files, changes.is_cut, is_partial)


def _parse_numstat(numstat: bytes) -> list[FileChange]:
    files = []
    records = iter(numstat.split(b"\0")[:-1])
    for record in records:
        if counts := _NUMSTAT.fullmatch(record):
            # A binary file has dashes for counts. A rename has no path here, and its two paths follow.
            added, removed = (0 if count == b"-" else int(count) for count in counts.group(1, 2))
            old_path, path = (b"", counts[3]) if counts[3] else (next(records, b""), next(records, b""))
            files.append(FileChange(path, old_path, added=added, removed=removed))
    return [file for file in files if file.raw_path]


def _parse_patch(patch: bytes) -> list[FileChange]:
    files: list[FileChange] = []
    old = new = 0
    in_hunks = False
    for line in patch.split(b"\n")[:-1]:
        if line.startswith(_FILE_HEADER):
            in_hunks = False
            _begin_file(files, line.removeprefix(_FILE_HEADER))
        elif not files:
            continue
        elif hunk := _HUNK_HEADER.match(line):
            old, new, in_hunks = int(hunk[1]), int(hunk[2]), True
            _add_line(files[-1], "hunk", None, None, line)
        elif not in_hunks:
            _read_header(files[-1], line)
        # With diff.suppressBlankEmpty, git writes an unchanged empty line without its space.
        elif kind := _LINE_KINDS.get(line[:1] or b" "):
            in_old, in_new = kind != "added", kind != "removed"
            _add_line(files[-1], kind, old if in_old else None, new if in_new else None, line)
            old, new = old + in_old, new + in_new
    return files


def _begin_file(files: list[FileChange], paths: bytes) -> None:
    """`paths` is "a/x b/x". Its halves differ only for a rename, whose paths a later line gives."""
    path = _unquote(paths[len(paths) // 2 + 1 :]).removeprefix(b"b/")
    if files and (files[-1].raw_path, files[-1].status) == (path, "deleted"):
        # git writes a file that became a link, or the reverse, as a deletion and then a new file.
        files[-1].status = "replaced"
    else:
        files.append(FileChange(path, status="changed"))


def _read_header(file: FileChange, line: bytes) -> None:
    if line.startswith(b"new file") and file.status != "replaced":
        file.status = "new"
    elif line.startswith(b"deleted file"):
        file.status = "deleted"
    elif line.startswith(b"rename from "):
        file.status, file.raw_old_path = "renamed", _unquote(line.removeprefix(b"rename from "))
    elif line.startswith(b"rename to "):
        file.raw_path = _unquote(line.removeprefix(b"rename to "))


def _unquote(path: bytes) -> bytes:
    """git quotes an unusual path as a C string. A path whose escapes are not git's is left as it is."""
    if not re.fullmatch(rb'"(?:[^\\"]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*+"', path):
        return path
    return path[1:-1].decode("unicode_escape").encode("latin-1")


def _add_line(file: FileChange, kind: str, old: int | None, new: int | None, line: bytes) -> None:
    file.added += kind == "added"
    file.removed += kind == "removed"
    file.has_more_lines = len(file.lines) >= SHOWN_LINES_PER_FILE
    if not file.has_more_lines:
        text = line.removesuffix(b"\r").decode(errors="replace")
        file.lines.append(Line(kind, old, new, text[:SHOWN_CHARACTERS_PER_LINE]))
