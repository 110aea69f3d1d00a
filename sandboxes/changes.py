"""What has changed in the git repositories under /workspace. The user's index and objects are left as they are."""

import re
from dataclasses import dataclass, field

from sandboxes.actions.commands import Invocation, run_command
from sandboxes.models import Command, Sandbox
from sandboxes.outcomes import refresh_command
from sandboxes.output import beginning_of
from workspaces.actors import Actor
from workspaces.refusals import Refusal

TIMEOUT_SECONDS = 45
SHOWN_BYTES = 1024 * 1024
SHOWN_LINES_PER_FILE = 1500

_FIND = "find /workspace -maxdepth 4 -name node_modules -prune -o -name .git -printf '%h\\0' -prune | sort -z"
_DIFF = """
set -e
cd -- "$1"
scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT
cp -p "$(git rev-parse --git-path index)" "$scratch/index" 2> /dev/null || true
export GIT_ALTERNATE_OBJECT_DIRECTORIES=$(git rev-parse --path-format=absolute --git-path objects)
export GIT_INDEX_FILE=$scratch/index GIT_OBJECT_DIRECTORY=$scratch
git add --all --ignore-errors 2> /dev/null || true
[ "$2" = --binary ] || echo "$(git branch --show-current)"
git -c core.quotePath=false diff --cached -M --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ "$2"
"""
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


def repositories(actor: Actor, sandbox: Sandbox) -> list[str]:
    return beginning_of(_run(actor, sandbox, _FIND), 65536).decode(errors="replace").split("\0")[:-1]


def patch_of(actor: Actor, sandbox: Sandbox, repository: str) -> Command:
    """Its output is the patch, binary files included."""
    command = _run(actor, sandbox, ["bash", "-c", _DIFF, "diff", repository, "--binary"])
    if (command.output_bytes or 0) > 60 * 2**20:
        raise Refusal(
            "too_large", "The patch is over 60 MiB. Download the folder, or ignore what is generated."
        )
    return command


def changes_in(actor: Actor, sandbox: Sandbox, repository: str) -> Changes:
    command = _run(
        actor,
        sandbox,
        [
            "bash",
            "-c",
            f"set -o pipefail; ({_DIFF}) | {{ head -c {SHOWN_BYTES + 1}; cat > /dev/null; }}",
            "diff",
            repository,
            "--patch",
        ],
    )
    branch, _, patch = beginning_of(command, SHOWN_BYTES + 1).partition(b"\n")
    return read_changes(branch.decode(errors="replace"), patch)


def read_changes(branch: str, patch: bytes) -> Changes:
    """`patch` may have been cut off at `SHOWN_BYTES`."""
    lines = patch.decode(errors="replace").split("\n")[:-1]
    return Changes(branch, _parse(lines), is_cut=len(branch.encode()) + len(patch) >= SHOWN_BYTES)


def _run(actor: Actor, sandbox: Sandbox, line: str | list[str]) -> Command:
    invocation = Invocation(line, timeout=TIMEOUT_SECONDS, private=True)
    command = refresh_command(
        run_command(actor=actor, sandbox=sandbox, invocation=invocation), wait_seconds=TIMEOUT_SECONDS + 5
    )
    if command.exit_code != 0:
        why = (
            beginning_of(command, 300, "stderr").decode(errors="replace").strip()
            or f"It took over {TIMEOUT_SECONDS} seconds."
        )
        raise Refusal("guest_error", f"git could not list the changes. {why}")
    return command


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
