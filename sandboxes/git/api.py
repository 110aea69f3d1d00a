"""The routes for registered repositories."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from ninja import Router
from pydantic import BaseModel, Field

from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.git import actions
from sandboxes.git.access import find_repository, visible_repositories
from sandboxes.git.models import Repository
from sandboxes.git.remote import Credential
from workspaces.web.api import ApiRequest, Body, Limit

router = Router(tags=["Repositories"])


class RepositorySchema(BaseModel):
    id: UUID
    url: str
    forge: Repository.Forge
    writable: bool
    workflows: bool
    credential: Literal["token", "app"]
    creator: str
    created_at: datetime

    @classmethod
    def of(cls, repository: Repository) -> "RepositorySchema":
        return cls(
            id=repository.id,
            url=repository.url,
            forge=Repository.Forge(repository.forge),
            writable=repository.is_writable,
            workflows=repository.may_change_workflows,
            credential="app" if repository.uses_app else "token",
            creator=repository.creator_email,
            created_at=repository.created_at,
        )


class RepositoryList(BaseModel):
    repositories: list[RepositorySchema]
    next_cursor: str | None


class NewRepository(Body):
    url: str
    writable: bool = False
    workflows: bool = Field(False, description="Lets a GitHub App push changes to `.github/workflows`.")
    forge: str | None = Field(
        None, description="`github` or `gitea`. The default is `gitea`, except at GitHub."
    )
    token: str = Field("", description="Stored encrypted, and never shown.")
    username: str = Field("", description="For a git host that needs a user name with the token.")
    app_id: str = Field("", description="A GitHub App's id, in place of a token.")
    private_key: str = Field("", description="The App's private key, in PEM form.")


class NewComment(Body):
    repo: str
    pull_request: int = Field(ge=1, lt=2**31)
    body: str = Field(description="Markdown.")


class CommentSchema(BaseModel):
    url: str


@router.get("/repositories", response=RepositoryList, summary="List the registered repositories")
def list_repositories(
    request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> RepositoryList:
    page = page_of(visible_repositories(request.auth), cursor, limit)
    return RepositoryList(
        repositories=list(map(RepositorySchema.of, page.rows)), next_cursor=page.next_cursor
    )


@router.post(
    "/repositories", response=RepositorySchema, summary="Register a repository, or replace its credential"
)
def register(request: ApiRequest, payload: NewRepository) -> RepositorySchema:
    credential = Credential(payload.token, payload.username, payload.app_id, payload.private_key)
    return RepositorySchema.of(
        actions.register_repository(
            actor=request.auth,
            url=payload.url,
            credential=credential,
            writable=payload.writable,
            workflows=payload.workflows,
            forge=payload.forge,
        )
    )


@router.get("/repository", response=RepositorySchema, summary="Find a repository by any form of its address")
def find(request: ApiRequest, url: str = "") -> RepositorySchema:
    return RepositorySchema.of(find_repository(request.auth, url))


@router.delete(
    "/repositories/{repository}", response=RepositorySchema, summary="Remove a repository and its credential"
)
def remove(request: ApiRequest, repository: UUID) -> RepositorySchema:
    found = find_repository(request.auth, str(repository))
    actions.remove_repository(actor=request.auth, repository=found)
    return RepositorySchema.of(found)


@router.put(
    "/comment", response=CommentSchema, summary="Write or replace Sandglass's comment on a pull request"
)
def comment(request: ApiRequest, payload: NewComment) -> CommentSchema:
    return CommentSchema(url=actions.comment_on_pull_request(actor=request.auth, **dict(payload)))
