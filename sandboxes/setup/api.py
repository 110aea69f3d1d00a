"""The routes for a person's git identity and dotfiles."""

from ninja import Router
from pydantic import BaseModel, Field

from sandboxes.git.identity import identity_of
from sandboxes.setup.actions import set_git_profile
from workspaces.models import User
from workspaces.web.api import ACCOUNT, AccountRequest, Body

router = Router(tags=["Account"])


class GitProfileSchema(BaseModel):
    name: str
    email: str
    dotfiles: str | None = Field(description="The repository that is installed in your sandboxes.")

    @classmethod
    def of(cls, user: User) -> "GitProfileSchema":
        return cls(**identity_of(user)._asdict(), dotfiles=user.dotfiles_url or None)


class GitProfileChanges(Body):
    """An omitted field stays unchanged, and empty text restores its default."""

    name: str | None = None
    email: str | None = None
    dotfiles: str | None = None


@router.get("/me/git", response=GitProfileSchema, auth=ACCOUNT, summary="Show your git identity and dotfiles")
def show_git_profile(request: AccountRequest) -> GitProfileSchema:
    return GitProfileSchema.of(request.auth.user)


@router.patch(
    "/me/git", response=GitProfileSchema, auth=ACCOUNT, summary="Set your git identity and dotfiles"
)
def change_git_profile(request: AccountRequest, payload: GitProfileChanges) -> GitProfileSchema:
    return GitProfileSchema.of(set_git_profile(actor=request.auth, **dict(payload)))
