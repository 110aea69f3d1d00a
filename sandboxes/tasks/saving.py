"""The commands that commit and push a task's work. Each function returns None until its command has ended."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from common.errors import ApiError
from common.names import printable
from hypervisor.agent.layout import PYTHON
from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import beginning_of, failure_message
from sandboxes.git.access import origin_url
from sandboxes.tasks.files import PATCH_PATH
from sandboxes.tasks.models import Task

STEP_SECONDS = 600

_WAIT_SECONDS = 2
_IN_GUEST = [PYTHON, "-IB", "-c", Path(__file__).with_name("in_guest.py").read_text()]
# The task's command may have pushed a commit and then amended it. Only that commit may be overwritten.
_PUSH = """
remote=$1 commit=$2 last_pushed=$3 ref=refs/heads/$SANDGLASS_BRANCH
push() { git push --no-verify --no-follow-tags --no-signed --no-recurse-submodules "$@" "$remote" "$commit:$ref"; }
for pause in 0 1 3; do
    sleep $pause
    [[ $last_pushed ]] && push --force-with-lease="$ref:$last_pushed" && exit
    push && exit
done
"""


class Saved(BaseModel):
    """The guest's report. `commit` is empty if there is nothing to push."""

    commit: str = Field(pattern=r"^([0-9a-f]{40,64})?$")
    last_pushed: str = Field(pattern=r"^([0-9a-f]{40,64})?$")
    patch_bytes: int
    unsaved: list[str]
    more_unsaved: int

    @property
    def unsaved_work(self) -> str:
        places = [*self.unsaved, *([f"{self.more_unsaved:,} more"] if self.more_unsaved else [])]
        return printable(", ".join(places))[:900]


def survey(task: Task) -> Command | None:
    """Records what came from the clone, a snapshot or a drive, so that it is not mistaken for the task's work."""
    return _run(task, "survey", [*_IN_GUEST, "survey"], "git status")


def commit(task: Task) -> Saved | None:
    arguments = ["save", PATCH_PATH, origin_url(task.sandbox), task.title]
    if not (command := _run(task, "commit", [*_IN_GUEST, *arguments], "git commit")):
        return None
    if command.exit_code != 0:
        raise ApiError("invalid", f"Its changes could not be committed. {failure_message(command)}")
    try:
        return Saved.model_validate_json(beginning_of(command, 65536))
    except ValidationError:
        raise ApiError("invalid", "Its sandbox did not say which changes were committed.") from None


def push(task: Task, saved: Saved) -> str | None:
    """Returns why the push failed, or an empty string. Pushes to the proxy, even if the command changed `origin`."""
    line = ["bash", "-c", _PUSH, "push", origin_url(task.sandbox), saved.commit, saved.last_pushed]
    if not (command := _run(task, "push", line, "git push")):
        return None
    why = failure_message(command) if command.exit_code != 0 else ""
    if "GitHub App to create or update workflow" in why:
        return f"{why} An admin can register the repository again, and allow changes to workflows."
    return why


def _run(task: Task, step: str, line: list[str], shown_as: str) -> Command | None:
    invocation = Invocation(line, cwd="/workspace", timeout=STEP_SECONDS, shown_as=shown_as, uses_tools=True)
    command = refresh_command(run_own_command(task.sandbox, step, invocation), wait_seconds=_WAIT_SECONDS)
    return command if command.is_finished and command.state != Command.State.INTERRUPTED else None
