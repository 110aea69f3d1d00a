"""The routes that commit and push a sandbox's changes."""

from ninja import Router, Status
from pydantic import Field

from sandboxes.access import find_sandbox
from sandboxes.changes.actions import DEFAULT_REPOSITORY, commit_changes, push_commits
from sandboxes.commands.schemas import CommandSchema
from workspaces.web.api import ApiRequest, Body, IdempotencyKey

router = Router(tags=["Commands"])


class Push(Body):
    repository: str = Field(
        DEFAULT_REPOSITORY, description="The folder of the git repository.", max_length=4096
    )


class Commit(Push):
    message: str


@router.post("/sandboxes/{sandbox}/commit", response={201: CommandSchema}, summary="Commit every change")
def commit(
    request: ApiRequest, sandbox: str, payload: Commit, key: IdempotencyKey = ""
) -> Status[CommandSchema]:
    """Starts git in the background, with your git identity."""
    found = find_sandbox(request.auth, sandbox)
    return Status(
        201, CommandSchema.of(commit_changes(actor=request.auth, sandbox=found, key=key, **dict(payload)))
    )


@router.post("/sandboxes/{sandbox}/push", response={201: CommandSchema}, summary="Push the current branch")
def push(
    request: ApiRequest, sandbox: str, payload: Push | None = None, key: IdempotencyKey = ""
) -> Status[CommandSchema]:
    """Starts git in the background."""
    found, repository = find_sandbox(request.auth, sandbox), (payload or Push()).repository
    return Status(
        201, CommandSchema.of(push_commits(actor=request.auth, sandbox=found, repository=repository, key=key))
    )
