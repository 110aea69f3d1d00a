"""Asks a sandbox's own git what has changed under /workspace, without altering a repository's index or objects."""

import os
import re
from typing import NamedTuple

from common.errors import ApiError
from common.names import printable
from sandboxes.changes.diffs import SHOWN_BYTES, Changes, read_changes, with_counts
from sandboxes.commands.actions import open_process
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.output import capture, failure_message
from sandboxes.models import Sandbox, State
from workspaces.auth.actors import Actor

TIMEOUT_SECONDS = 45
MAX_PATCH_MIB = 60
MAX_NUMSTAT_BYTES = 4 * 2**20

_FIND = "find /workspace -maxdepth 4 -name node_modules -prune -o -name .git -printf '%h\\0' -prune | sort -z"

# Stages every file in a temporary index, so that new files are part of the diff.
_STAGE = """
set -e -o pipefail
printf -v repository %b "$1"
cd -- "$repository"
# Otherwise git would take a broken repository for a folder of the repository above it.
export GIT_CEILING_DIRECTORIES=${PWD%/*}
objects=$(git rev-parse --path-format=absolute --git-path objects)
scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT
cp -p "$(git rev-parse --git-path index)" "$scratch/index" 2> /dev/null || true
export GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects GIT_INDEX_FILE=$scratch/index GIT_OBJECT_DIRECTORY=$scratch
git add --all --ignore-errors 2> /dev/null || true
changes() {
    git -c core.quotePath=false diff --cached -M --no-color --no-ext-diff --no-textconv --submodule=short \\
        --src-prefix=a/ --dst-prefix=b/ "$@"
}
"""
_PATCH = f"{_STAGE}changes --binary\n"

# Each on a line: the branch, the tree that a commit would have, the owner of .git, and the unpushed commits.
_STATUS = """
printf '%s\\n' "$(git branch --show-current)" "$(git write-tree 2> /dev/null)" "$(stat -c %u:%g .git)"
! git remote get-url origin &> /dev/null || git rev-list --count HEAD --not --remotes=origin 2> /dev/null || true
"""

# The status, the counts and the start of the patch. Neither of the first two can contain the separator.
_SEPARATOR = b"\0\0\n"
_OVERVIEW = f"""{_STAGE}
first() {{ head -c "$1"; cat > /dev/null; }}
{_STATUS}
printf '\\0\\0\\n'
changes --numstat -z | first {MAX_NUMSTAT_BYTES}
printf '\\0\\0\\n'
changes --patch | first {SHOWN_BYTES}
"""


class Status(NamedTuple):
    branch: str
    tree: str
    owner: str
    # None for a repository with nowhere to push to.
    unpushed: int | None

    @classmethod
    def parse(cls, output: bytes) -> "Status":
        branch, tree, owner, count, *_ = f"{output.decode(errors='replace')}\n\n\n".split("\n")
        return cls(branch, tree, owner, int(count) if re.fullmatch(r"[0-9]{1,9}", count) else None)


def status_of(actor: Actor, sandbox: Sandbox, repository: str) -> Status:
    return Status.parse(_run_in(actor, sandbox, repository, _STAGE + _STATUS, 4096))


def repositories(actor: Actor, sandbox: Sandbox) -> list[str]:
    """Bytes of a path that are not UTF-8 become lone surrogates, as in the Files API."""
    found = _run(actor, sandbox, _FIND, 65536, "The sandbox could not be searched for repositories.")
    return os.fsdecode(found).split("\0")[:-1]


def patch_of(actor: Actor, sandbox: Sandbox, repository: str) -> bytes:
    """Returns the whole patch, including binary files."""
    patch = _run_in(actor, sandbox, repository, _PATCH, MAX_PATCH_MIB * 2**20 + 1)
    if len(patch) > MAX_PATCH_MIB * 2**20:
        raise ApiError(
            "too_large",
            f"The patch is over {MAX_PATCH_MIB} MiB. Download the folder, or add generated files to .gitignore.",
        )
    return patch


def changes_in(actor: Actor, sandbox: Sandbox, repository: str) -> tuple[Status, Changes]:
    overview = _run_in(actor, sandbox, repository, _OVERVIEW, MAX_NUMSTAT_BYTES + 2 * SHOWN_BYTES)
    lines, _, rest = overview.partition(_SEPARATOR)
    status = Status.parse(lines)
    numstat, _, patch = rest.partition(_SEPARATOR)
    changes = read_changes(status.branch, patch[:SHOWN_BYTES])
    return status, with_counts(changes, numstat, is_partial=len(numstat) >= MAX_NUMSTAT_BYTES)


def _run_in(actor: Actor, sandbox: Sandbox, repository: str, script: str, most_bytes: int) -> bytes:
    # A command's arguments must be UTF-8, and a path need not be.
    escaped = "".join(f"\\x{byte:02x}" for byte in os.fsencode(repository))
    failure = f"git could not read the repository {printable(repository, '?')}."
    return _run(actor, sandbox, ["bash", "-c", script, "diff", escaped], most_bytes, failure)


def _run(actor: Actor, sandbox: Sandbox, line: str | list[str], most_bytes: int, failure: str) -> bytes:
    """Returns the beginning of the script's stdout."""
    if sandbox.state != State.RUNNING:
        # Otherwise following a link would start a sandbox that starts on connect, which costs money.
        raise ApiError(
            "not_running", f"The sandbox {sandbox} is {sandbox.state}. Start it to see its changes."
        )

    invocation = Invocation(line, cwd="/", user="root", timeout=TIMEOUT_SECONDS, uses_tools=True)
    script = open_process(actor=actor, sandbox=sandbox, invocation=invocation, is_audited=False)
    stdout, stderr, _ = capture(script, most_bytes, seconds=TIMEOUT_SECONDS + 10)
    if script.command.exit_code != 0:
        raise ApiError("guest_error", f"{failure} {failure_message(script.command, stderr[: 2**20])}")
    return stdout
