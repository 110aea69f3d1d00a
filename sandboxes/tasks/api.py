"""The routes for tasks."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.http import StreamingHttpResponse
from ninja import Router
from pydantic import BaseModel, Field, StrictFloat

from billing.money import to_text
from common.amounts import DecimalText
from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.tasks.access import find_task, visible_tasks
from sandboxes.tasks.actions import TaskRequest, cancel_task, create_task
from sandboxes.tasks.downloads import download_log, download_patch
from sandboxes.tasks.models import Task
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import creates

router = Router(tags=["Tasks"])


class NewTask(Body):
    repo: str = Field(description="A repository that is registered as writable.")
    command: str = Field(description="A shell line, run in the clone.")
    base: str | None = Field(None, description="The branch to start from. The default is the repository's.")
    branch: str | None = Field(None, description="The new branch. The default is `sandglass/NAME`.")
    name: str | None = None
    title: str | None = Field(None, description="The title of the commit and the pull request.")
    prompt: str = Field("", description="Passed to the command in `SANDGLASS_PROMPT`.")
    pull_request: bool = False
    time_limit: StrictFloat | str | None = Field(
        None, description="The default is `1h`, and the maximum is `7h`."
    )
    spend_limit: str | None = None
    env: dict[str, str] = Field({}, description="Stored encrypted until the task ends, and never shown.")
    secrets: list[str] = Field([], description="The names of workspace secrets, which the command gets.")
    labels: dict[str, str] = {}
    size: str | None = None
    snapshot: str | None = None
    image: str | None = None
    docker: bool = False
    network: str | None = None
    allow: list[str] = []


class TaskSchema(BaseModel):
    id: UUID
    name: str
    title: str
    state: Literal["starting", "running", "saving", "succeeded", "failed", "cancelled"]
    reason: str
    repo: str
    base: str
    branch: str
    command: str
    sandbox_id: UUID
    command_id: UUID | None = Field(description="The command to attach to for the running task's output.")
    exit_code: int | None
    commit: str | None
    pushed: bool
    has_patch: bool
    pull_request_url: str | None
    time_limit_seconds: int
    spend_limit: DecimalText | None
    billed_seconds: int
    cost: DecimalText
    creator: str
    created_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, task: Task) -> "TaskSchema":
        sandbox = task.sandbox
        return cls(
            id=task.id,
            title=task.title,
            state=task.state,
            sandbox_id=task.sandbox_id,
            command_id=task.command_id,
            exit_code=task.exit_code,
            time_limit_seconds=task.time_limit_seconds,
            created_at=task.created_at,
            ended_at=task.ended_at,
            name=sandbox.name,
            reason=task.explanation,
            repo=sandbox.checkout.repo_url,
            base=sandbox.checkout.base_branch,
            branch=sandbox.checkout.branch,
            command=task.line,
            commit=task.commit or None,
            pushed=task.is_pushed,
            has_patch=bool(task.patch),
            pull_request_url=task.pull_request_url or None,
            spend_limit=None if task.spend_limit is None else to_text(task.spend_limit),
            billed_seconds=sandbox.billed_seconds,
            cost=to_text(sandbox.cost),
            creator=sandbox.creator_email,
        )


class TaskList(BaseModel):
    tasks: list[TaskSchema]
    next_cursor: str | None


@router.get("/tasks", response=TaskList, summary="List tasks, newest first")
def list_tasks(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> TaskList:
    page = page_of(visible_tasks(request.auth), cursor, limit)
    return TaskList(tasks=list(map(TaskSchema.of, page.rows)), next_cursor=page.next_cursor)


@router.post("/tasks", response={201: TaskSchema}, summary="Start a task")
@transaction.atomic
@creates
def create(request: ApiRequest, payload: NewTask, key: IdempotencyKey = "") -> TaskSchema:
    return TaskSchema.of(create_task(actor=request.auth, options=TaskRequest(**dict(payload))))


@router.get("/tasks/{task}", response=TaskSchema, summary="Show a task, by id or name")
def show(request: ApiRequest, task: str) -> TaskSchema:
    return TaskSchema.of(find_task(request.auth, task))


@router.post("/tasks/{task}/cancel", response=TaskSchema, summary="Cancel a task, and save its changes")
def cancel(request: ApiRequest, task: str) -> TaskSchema:
    return TaskSchema.of(cancel_task(actor=request.auth, task=find_task(request.auth, task)))


@router.get("/tasks/{task}/log", summary="Download a task's output so far")
def log(request: ApiRequest, task: str) -> StreamingHttpResponse:
    return download_log(find_task(request.auth, task))


@router.get("/tasks/{task}/patch", summary="Download a task's changes, for `git apply`")
def patch(request: ApiRequest, task: str) -> StreamingHttpResponse:
    return download_patch(find_task(request.auth, task))
