"""Opens a task's pull request after its changes are pushed, and retries while the git host is failing."""

from datetime import timedelta

from asgiref.sync import async_to_sync
from django.utils import timezone

from common.errors import ApiError
from sandboxes.git.access import repository_access
from sandboxes.git.forge import open_pull_request
from sandboxes.tasks.models import Task
from sandboxes.tasks.progress import conclude, end, update

ATTEMPTS = 10
# The pause doubles after each failure, so all attempts together take about 40 minutes.
FIRST_PAUSE_SECONDS = 5


def finish(task: Task) -> None:
    message = f"Its changes are on {task.sandbox.checkout.branch}."
    if not task.wants_pull_request or task.reason or task.pull_request_url:
        conclude(task, message)
    elif task.cancelled_by:
        end(task, Task.State.CANCELLED, f"Cancelled by {task.cancelled_by}. {message}", keep_sandbox=True)
    elif not task.retry_at or task.retry_at <= timezone.now():
        _attempt(task, message)


def _attempt(task: Task, message: str) -> None:
    sandbox, attempts = task.sandbox, task.pull_request_attempts + 1
    try:
        url = async_to_sync(open_pull_request)(
            repository_access(sandbox).remote,
            head=sandbox.checkout.branch,
            base=sandbox.checkout.base_branch,
            title=task.title,
            body=f"Made by the Sandglass task `{task}`, which {sandbox.creator_email} started.",
        )
    except ApiError as error:
        # The git host's name resolved for the push, so "invalid" now most likely means a DNS fault.
        if (error.retry_after or error.code == "invalid") and attempts < ATTEMPTS:
            pause = max(error.retry_after or 0, FIRST_PAUSE_SECONDS * 2 ** (attempts - 1))
            update(task, pull_request_attempts=attempts, retry_at=timezone.now() + timedelta(seconds=pause))
        else:
            message = f"{message} The pull request could not be opened. {error.cause}"
            end(task, Task.State.FAILED, message, keep_sandbox=True)
    else:
        update(task, pull_request_attempts=attempts, pull_request_url=url)
        conclude(task, message)
