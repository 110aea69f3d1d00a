"""What has changed in the git repositories under /workspace. The user's index and objects are left as they are."""

from common.errors import ApiError
from sandboxes.changes.diffs import SHOWN_BYTES, Changes, read_changes
from sandboxes.commands.actions import Invocation, run_command
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import beginning_of, failure_message
from sandboxes.models import Sandbox, State
from workspaces.auth.actors import Actor

TIMEOUT_SECONDS = 45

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


def repositories(actor: Actor, sandbox: Sandbox) -> list[str]:
    return beginning_of(_run(actor, sandbox, _FIND), 65536).decode(errors="replace").split("\0")[:-1]


def patch_of(actor: Actor, sandbox: Sandbox, repository: str) -> Command:
    """Its output is the patch, binary files included."""
    command = _run(actor, sandbox, ["bash", "-c", _DIFF, "diff", repository, "--binary"])
    if (command.output_bytes or 0) > 60 * 2**20:
        raise ApiError(
            "too_large", "The patch is over 60 MiB. Download the folder, or ignore what is generated."
        )
    return command


def changes_in(actor: Actor, sandbox: Sandbox, repository: str) -> Changes:
    script = f"set -o pipefail; ({_DIFF}) | {{ head -c {SHOWN_BYTES + 1}; cat > /dev/null; }}"
    command = _run(actor, sandbox, ["bash", "-c", script, "diff", repository, "--patch"])
    branch, _, patch = beginning_of(command, SHOWN_BYTES + 1).partition(b"\n")
    return read_changes(branch.decode(errors="replace"), patch)


def _run(actor: Actor, sandbox: Sandbox, line: str | list[str]) -> Command:
    if sandbox.state != State.RUNNING:
        # Or following a link would start one that starts on connect, and cost money.
        raise ApiError(
            "not_running", f"The sandbox {sandbox} is {sandbox.state}. Start it to see its changes."
        )

    invocation = Invocation(line, timeout=TIMEOUT_SECONDS, private=True)
    command = refresh_command(
        run_command(actor=actor, sandbox=sandbox, invocation=invocation), wait_seconds=TIMEOUT_SECONDS + 5
    )
    if command.exit_code != 0:
        raise ApiError("guest_error", f"git could not list the changes. {failure_message(command)}")
    return command
