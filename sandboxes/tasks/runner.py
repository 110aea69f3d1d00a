"""Takes a task one step at a time from its start to its end.

No step waits for long, and each can be repeated, so any worker can go on where another died.
"""

import contextlib
import re
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from asgiref.sync import async_to_sync
from django.utils import timezone

from billing.money import display
from common.nudges import nudge
from common.quantities import format_seconds
from common.refusals import Refusal
from sandboxes.actions.commands import Invocation, run_own_command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import beginning_of, failure_message
from sandboxes.git.access import repository_access
from sandboxes.git.clones import TIMEOUT_SECONDS as CLONE_SECONDS
from sandboxes.git.clones import advance_clone
from sandboxes.git.forge import open_pull_request
from sandboxes.hosts.calls import calling
from sandboxes.lifecycle.convergence import converge
from sandboxes.lifecycle.transitions import locked, request_end
from sandboxes.models import GONE, Command, State, Task
from sandboxes.tasks import files
from workspaces.audit import audit
from workspaces.webhooks.events import emit

SAVE_SECONDS = 600
OVERHEAD_SECONDS = CLONE_SECONDS + 2 * SAVE_SECONDS
# How much of what a spend limit pays for is set aside for saving: this, or else half.
RESERVED_SECONDS = 60
TURN = timedelta(seconds=60)

_WAIT_SECONDS = 1
_SAVE = Path(__file__).with_name("save.sh").read_text()
# Forced, since the command may have pushed a commit and then amended it. The branch is the task's own.
_PUSH = """
for pause in 0 1 3; do
    sleep $pause
    git push --no-verify --no-follow-tags --force origin "HEAD:refs/heads/$SANDGLASS_BRANCH" && exit
done
"""


def advance_task(task_id: UUID) -> None:
    """The conditional update gives it to one worker."""
    free = Task.objects.filter(id=task_id, ended_at=None, busy_until__lte=timezone.now())
    if not free.update(busy_until=timezone.now() + TURN):
        return
    try:
        while _step(Task.objects.select_related("sandbox__host").get(id=task_id)):
            pass
    finally:
        Task.objects.filter(id=task_id).update(busy_until=timezone.now())


def _step(task: Task) -> bool:
    """Says whether the next step can follow at once."""
    task.sandbox = advance_clone(converge(task.sandbox), wait_seconds=_WAIT_SECONDS)
    if task.state == Task.State.STARTING and task.cancelled_by:
        _end(task, Task.State.CANCELLED, f"Cancelled by {task.cancelled_by}.")
    elif task.sandbox.state != State.RUNNING:
        _end_without_sandbox(task)
    elif not task.sandbox.needs_clone:
        try:
            return _save(task) if task.state == Task.State.SAVING else _run(task)
        except Refusal as refusal:
            # Any other refusal clears by itself, or ends the sandbox and with that the task.
            if refusal.code not in ("invalid", "not_found", "too_large"):
                raise
            _end(task, Task.State.FAILED, refusal.message, keep_sandbox=task.state != Task.State.STARTING)
    return False


def _run(task: Task) -> bool:
    """The command runs once, even if someone stops the sandbox and starts it again."""
    if task.command_id:
        command = Command.objects.get(id=task.command_id)
    else:
        invocation = Invocation(
            task.line, env={"SANDGLASS_PROMPT": task.prompt}, timeout=_seconds_allowed(task)
        )
        command = run_own_command(task.sandbox, "task", invocation)
        _update(task, state=Task.State.RUNNING, command_id=command.id)
    if task.cancelled_by and not command.is_finished:
        with calling(task.sandbox.host) as host:
            host.signal_command(task.sandbox_id, command.id, 9)

    command = refresh_command(command, wait_seconds=_WAIT_SECONDS if task.cancelled_by else 0)
    if not command.is_finished:
        return False
    _update(task, state=Task.State.SAVING, exit_code=command.exit_code, reason=_outcome(task, command))
    return True


def _seconds_allowed(task: Task) -> float:
    assert task.sandbox.run_limit_seconds
    left = task.sandbox.run_limit_seconds - task.sandbox.billed_seconds
    return max(min(task.time_limit_seconds, left - min(RESERVED_SECONDS, left / 2)), 0.01)


def _outcome(task: Task, command: Command) -> str:
    """Empty if the command succeeded."""
    if task.cancelled_by:
        return f"Cancelled by {task.cancelled_by}."
    if command.state == Command.State.INTERRUPTED:
        return "The command was interrupted."
    if command.state != Command.State.TIMED_OUT:
        return f"The command ended with status {command.exit_code}." if command.exit_code else ""
    if task.spend_limit is not None and command.seconds < task.time_limit_seconds - 0.5:
        return f"It was ended so as to stay within its spend limit of {display(task.spend_limit)}."
    return f"It reached its time limit of {format_seconds(task.time_limit_seconds)}."


def _save(task: Task) -> bool:
    files.keep_log(task)
    saving = _own(task, "save", ["bash", "-c", _SAVE, "save", files.PATCH_PATH, task.title], "git commit")
    if saving is None:
        return False
    if saving.exit_code != 0:
        _end(
            task,
            Task.State.FAILED,
            f"Its changes could not be committed. {failure_message(saving)}",
            keep_sandbox=True,
        )
        return False

    if not (commit := re.fullmatch(rb"([0-9a-f]{40,64})\n", beginning_of(saving, 100))):
        _conclude(task, "It changed nothing.")
        return False

    task.commit = commit[1].decode()
    files.keep_patch(task)
    if pushing := _own(task, "push", _PUSH, "git push"):
        _publish(task, pushing)
    return False


def _publish(task: Task, pushing: Command) -> None:
    sandbox = task.sandbox
    task.is_pushed = pushing.exit_code == 0
    if not task.is_pushed:
        kept = "so its patch is kept" if task.patch else "and its patch is too large to keep"
        _end(
            task,
            Task.State.FAILED,
            f"The push failed, {kept}. {failure_message(pushing)}",
            keep_sandbox=not task.patch,
        )
        return

    news = f"Its changes are on {sandbox.branch}."
    if task.wants_pull_request and not task.reason:
        body = f"Made by the Sandglass task `{task}`, which {sandbox.creator_email} started."
        try:
            task.pull_request_url = async_to_sync(open_pull_request)(
                repository_access(sandbox).remote,
                head=sandbox.branch,
                base=sandbox.base_branch,
                title=task.title,
                body=body,
            )
        except Refusal as refusal:
            _end(task, Task.State.FAILED, f"{news} The pull request could not be opened. {refusal.message}")
            return
    _conclude(task, news)


def _own(task: Task, step: str, line: str | list[str], shown_as: str) -> Command | None:
    """The command, once it has ended."""
    invocation = Invocation(line, timeout=SAVE_SECONDS, shown_as=shown_as)
    command = refresh_command(run_own_command(task.sandbox, step, invocation), wait_seconds=2 * _WAIT_SECONDS)
    return command if command.is_finished and command.state != Command.State.INTERRUPTED else None


def _conclude(task: Task, news: str) -> None:
    unhappy = Task.State.CANCELLED if task.cancelled_by else Task.State.FAILED
    _end(task, unhappy if task.reason else Task.State.SUCCEEDED, news)


def _end_without_sandbox(task: Task) -> None:
    sandbox = task.sandbox
    if sandbox.state in (State.STOPPED, State.FAILED) and task.command_id:
        files.keep_log(task)
        _end(task, Task.State.FAILED, f"Its sandbox stopped. {sandbox.reason}", keep_sandbox=True)
    elif sandbox.state != State.STARTING:
        _end(task, Task.State.FAILED, f"Its sandbox ended. {sandbox.reason}")


def _end(task: Task, state: Task.State, news: str, *, keep_sandbox: bool = False) -> None:
    """A sandbox that is persistent, or has work that is nowhere else, is stopped and not deleted."""
    with locked(task.sandbox_id) as sandbox:
        keep_sandbox |= sandbox.is_persistent and sandbox.wanted not in GONE
        kept = f"The sandbox {task} is kept, stopped, until it expires." if keep_sandbox else ""
        task.state, task.ended_at = state, timezone.now()
        task.reason = " ".join(filter(None, (task.reason, news, kept)))[:2000]
        task.save(update_fields=["state", "reason", "ended_at", "commit", "is_pushed", "pull_request_url"])
        if sandbox.wanted == State.RUNNING or (sandbox.wanted == State.STOPPED and not keep_sandbox):
            request_end(sandbox, State.STOPPED if keep_sandbox else State.DELETED, "Its task has ended.")
        # The limits were the task's. Whoever starts it again to rescue the work is not held to them.
        sandbox.run_limit_seconds = None
        sandbox.save(update_fields=["run_limit_seconds"])

        facts = {"state": state, "reason": task.reason, "pull_request_url": task.pull_request_url or None}
        audit(sandbox.workspace, "task.end", task, state=state)
        emit(
            sandbox.workspace_id, "task.ended", id=task.id, name=sandbox.name, branch=sandbox.branch, **facts
        )
        nudge(sandbox.workspace_id)
    # If its host does not answer, the sweep goes on trying.
    with contextlib.suppress(Refusal):
        converge(sandbox)


def _update(task: Task, **changes: object) -> None:
    for name, value in changes.items():
        setattr(task, name, value)
    task.save(update_fields=list(changes))
    nudge(task.sandbox.workspace_id)
