"""Records a task's progress and its end.

A worker that outlasts its claim overlaps with the next worker. Each write therefore succeeds only if the task is
unchanged since that worker read it, and otherwise raises `TaskChanged`.
"""

import contextlib

from django.utils import timezone

from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.lifecycle.convergence import converge
from sandboxes.lifecycle.transitions import request_end
from sandboxes.locks import locked
from sandboxes.models import GONE, KEPT, Sandbox, State
from sandboxes.tasks.models import Task
from workspaces.audit.log import audit
from workspaces.webhooks.events import emit


class TaskChanged(Exception):
    """Another worker has advanced the task."""


def update(task: Task, **changes: object) -> None:
    as_read = {name: getattr(task, name) for name in ("state", "is_pushed", "pull_request_attempts")}
    if not Task.objects.filter(id=task.id, ended_at=None, **as_read).update(**changes):
        raise TaskChanged
    for name, value in changes.items():
        setattr(task, name, value)
    notify_pages(task.sandbox.workspace_id)


def record_push(task: Task) -> None:
    """Records the push and releases the sandbox, so that waiting for a pull request costs nothing."""
    with locked(task.sandbox_id) as sandbox:
        update(task, is_pushed=True)
        _release(sandbox, keep=bool(task.unsaved_work))
    _converge(sandbox)


def conclude(task: Task, message: str) -> None:
    """Ends a task whose changes, if it made any, are pushed."""
    state = Task.State.FAILED if task.reason or task.unsaved_work else Task.State.SUCCEEDED
    is_cancelled = task.cancelled_by and task.reason
    end(task, Task.State.CANCELLED if is_cancelled else state, message, keep_sandbox=bool(task.unsaved_work))


def end(task: Task, state: Task.State, message: str, *, keep_sandbox: bool) -> None:
    """Ends a task. Pass `keep_sandbox` if the sandbox may hold work that exists nowhere else."""
    with locked(task.sandbox_id) as sandbox:
        if not task.is_pushed:
            _release(sandbox, keep=keep_sandbox)
        unsaved = task.unsaved_work and f"This work could not be pushed: {task.unsaved_work}."
        kept = "" if sandbox.wanted in GONE else f"The sandbox {task} is kept, stopped, until it expires."
        reason = " ".join(filter(None, (task.reason, message[:800], unsaved, kept)))[:2000]
        update(task, state=state, reason=reason, ended_at=timezone.now(), encrypted_invocation="")

        facts = {"state": state, "reason": reason, "pull_request_url": task.pull_request_url or None}
        audit(sandbox.workspace, "task.end", task, state=state)
        emit(
            sandbox.workspace_id,
            "task.ended",
            id=task.id,
            name=sandbox.name,
            branch=sandbox.checkout.branch,
            **facts,
        )
    _converge(sandbox)


def _release(sandbox: Sandbox, *, keep: bool) -> None:
    keep |= sandbox.is_persistent
    if sandbox.wanted in (State.RUNNING, State.PAUSED) or (sandbox.wanted in KEPT and not keep):
        request_end(sandbox, State.STOPPED if keep else State.DELETED, "Its task has ended.")
    # The limits belonged to the task. They do not apply to someone who starts the sandbox to rescue the work.
    sandbox.run_limit_seconds = None
    sandbox.save(update_fields=["run_limit_seconds"])


def _converge(sandbox: Sandbox) -> None:
    """If the sandbox's host does not answer, the sweep keeps trying."""
    with contextlib.suppress(ApiError):
        converge(sandbox)
