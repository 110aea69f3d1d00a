"""Advances a task one step at a time, from its start to its end.

No step waits for long, and each can be repeated, so any worker can continue where another died.
"""

import contextlib
from datetime import timedelta
from uuid import UUID, uuid5

from django.conf import settings
from django.utils import timezone

from billing.money import display
from common.encryption import decrypt
from common.errors import ApiError
from common.quantities import format_seconds
from sandboxes.background import queue_for_worker
from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.git.clones import TIMEOUT_SECONDS as CLONE_SECONDS
from sandboxes.git.clones import advance_clone
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.convergence import converge
from sandboxes.models import State
from sandboxes.tasks import files, pull_requests, saving
from sandboxes.tasks.models import Task
from sandboxes.tasks.progress import TaskChanged, conclude, end, record_push, update

OVERHEAD_SECONDS = CLONE_SECONDS + 2 * saving.STEP_SECONDS
# How much of the time that a spend limit pays for is reserved for saving. At most half of the time is reserved.
RESERVED_SECONDS = 60
TURN = timedelta(seconds=60)

_WAIT_SECONDS = 1
_PURPOSE = "task"
# Any other error either clears by itself, or ends the sandbox and so the task.
_PERMANENT_ERRORS = ("invalid", "not_found", "too_large")


def advance_task(task_id: UUID) -> None:
    """Claims the task with a conditional update, so that one worker has it for up to `TURN`, and runs its steps."""
    unfinished, until = Task.objects.filter(id=task_id, ended_at=None), timezone.now() + TURN
    if not unfinished.filter(busy_until__lte=timezone.now()).update(busy_until=until):
        return

    ours = unfinished.filter(busy_until=until)
    try:
        with contextlib.suppress(TaskChanged):
            while (task := ours.select_related("sandbox__disk__host").first()) and _step(task):
                pass
    finally:
        ours.update(busy_until=timezone.now())


def _step(task: Task) -> bool:
    """Runs one step. Returns whether the next step can follow immediately."""
    if task.is_pushed:
        pull_requests.finish(task)
        return False

    task.sandbox = advance_clone(converge(task.sandbox), wait_seconds=_WAIT_SECONDS)
    _adopt_command(task)
    if task.state == Task.State.STARTING and task.cancelled_by:
        end(task, Task.State.CANCELLED, f"Cancelled by {task.cancelled_by}.", keep_sandbox=False)
    elif task.sandbox.state != State.RUNNING:
        _end_without_sandbox(task)
    elif not task.sandbox.is_cloning:
        try:
            return _save(task) if task.state == Task.State.SAVING else _run(task)
        except ApiError as error:
            if error.code not in _PERMANENT_ERRORS:
                raise
            end(task, Task.State.FAILED, error.cause, keep_sandbox=task.state != Task.State.STARTING)
    return False


def _adopt_command(task: Task) -> None:
    """Finds a command that a worker started, if the worker died before recording it on the task."""
    if task.command_id:
        return
    sandbox = task.sandbox
    ids = [uuid5(run_id, _PURPOSE) for run_id in sandbox.runs.values_list("id", flat=True)]
    if not (command := sandbox.commands.filter(id__in=ids).first()):
        return
    # While the command's run is still live, `_run` makes sure that the host has the command.
    if task.cancelled_by or sandbox.state != State.RUNNING or command.run_id != sandbox.run_id:
        update(task, state=Task.State.RUNNING, command_id=command.id)


def _run(task: Task) -> bool:
    """The command runs once, even if someone stops the sandbox and starts it again."""
    if task.command_id:
        command = Command.objects.get(id=task.command_id)
    elif not saving.survey(task):
        return False
    else:
        line, prompt = decrypt(task.encrypted_invocation)
        invocation = Invocation(
            line, env={"SANDGLASS_PROMPT": prompt}, timeout=_seconds_allowed(task), masks_output=True
        )
        command = run_own_command(task.sandbox, _PURPOSE, invocation)
        update(task, state=Task.State.RUNNING, command_id=command.id)
    if task.cancelled_by and not command.is_finished:
        with call_host(task.sandbox.host) as host:
            host.signal_command(task.sandbox_id, command.id, 9)

    command = refresh_command(command, wait_seconds=_WAIT_SECONDS if task.cancelled_by else 0)
    if not command.is_finished:
        return False
    update(task, state=Task.State.SAVING, exit_code=command.exit_code, reason=_outcome(task, command))
    return True


def _seconds_allowed(task: Task) -> float:
    assert task.sandbox.run_limit_seconds
    left = task.sandbox.run_limit_seconds - task.sandbox.billed_seconds
    return max(min(task.time_limit_seconds, left - min(RESERVED_SECONDS, left / 2)), 0.01)


def _outcome(task: Task, command: Command) -> str:
    """Returns the reason why the command failed, or an empty string if it succeeded."""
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
    _keep_log(task)
    if not (saved := saving.commit(task)):
        return False
    if (task.commit, task.unsaved_work) != (saved.commit, saved.unsaved_work):
        update(task, commit=saved.commit, unsaved_work=saved.unsaved_work)
    if not saved.commit:
        conclude(task, "" if saved.unsaved_work else "It changed nothing.")
        return False

    if saved.patch_bytes <= files.MAX_BYTES:
        files.keep_patch(task)
    failure = saving.push(task, saved)
    if failure:
        kept = "so its patch is kept" if task.patch else "and its patch is too large to keep"
        # Keep the sandbox, since it has what a patch lacks: the commits and their messages.
        end(task, Task.State.FAILED, f"The push failed, {kept}. {failure}", keep_sandbox=True)
    elif failure is not None:
        record_push(task)
    return task.is_pushed


def _keep_log(task: Task) -> None:
    """Stores the log. If the host no longer has the output, the task's work is still saved."""
    try:
        files.keep_log(task)
    except ApiError as error:
        if error.code not in _PERMANENT_ERRORS:
            raise


def _end_without_sandbox(task: Task) -> None:
    sandbox = task.sandbox
    if sandbox.state == State.PAUSED and (not sandbox.has_pause or sandbox.pause.resumes_left):
        return
    if sandbox.state in (State.PAUSED, State.STOPPED, State.FAILED) and task.command_id:
        _keep_log(task)
        end(task, Task.State.FAILED, f"Its sandbox stopped. {sandbox.reason}", keep_sandbox=True)
    elif sandbox.state not in (State.STARTING, State.PAUSING, State.STOPPING):
        end(task, Task.State.FAILED, f"Its sandbox ended. {sandbox.reason}", keep_sandbox=False)


def advance_task_soon(task_id: UUID) -> None:
    queue_for_worker("step_task", task_id, settings.SWEEP_SECONDS)
