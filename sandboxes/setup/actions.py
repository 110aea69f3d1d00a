"""Saves a person's git identity and dotfiles repository."""

from django.db import transaction
from django.db.models import Q

from common.errors import ApiError
from sandboxes.git.names import clean_repository
from sandboxes.models import GONE_OR_GOING, Sandbox, Setup
from workspaces.audit.log import audit_account
from workspaces.auth.actors import AnyActor, memberships_of
from workspaces.auth.cache_versions import EVERYTHING, announce_change
from workspaces.auth.roles import ROLES_WITH, Ability
from workspaces.auth.sign_in_rules import meets_rule
from workspaces.members.emails import clean_email
from workspaces.models import Scope, User

MAX_NAME_CHARACTERS = 100


@transaction.atomic
def set_git_profile(
    *, actor: AnyActor, name: str | None = None, email: str | None = None, dotfiles: str | None = None
) -> User:
    """None leaves a value unchanged, and empty text removes it. Existing sandboxes follow at their next start."""
    actor.require(Ability.MANAGE_ACCOUNT)
    user = User.objects.select_for_update(no_key=True).get(pk=actor.user.pk)
    before = (user.git_name, user.git_email, user.dotfiles_url)
    if name is not None:
        user.git_name = _clean_name(name)
    if email is not None:
        user.git_email = email.strip() and _as_typed(email)
    if dotfiles is not None:
        user.dotfiles_url = dotfiles.strip() and clean_repository(dotfiles, field="dotfiles")

    if before != (user.git_name, user.git_email, user.dotfiles_url):
        user.save(update_fields=["git_name", "git_email", "dotfiles_url"])
        _apply_at_next_start(actor, user)
        audit_account(
            user, "account.git", user, token=actor.token, address=actor.address, repo=user.dotfiles_url
        )
        announce_change(EVERYTHING)
    return user


def _clean_name(text: str) -> str:
    name = " ".join(text.split())
    if len(name) > MAX_NAME_CHARACTERS or not name.isprintable() or set(name) & set("<>"):
        message = f"A name has up to {MAX_NAME_CHARACTERS} characters, and no < or >. The address has its own place."
        raise ApiError("invalid", message, field="name")
    return name


def _as_typed(email: str) -> str:
    """git tells capitals apart, so they are kept."""
    clean_email(email)
    return email.strip()


def _apply_at_next_start(actor: AnyActor, user: User) -> None:
    """Dotfiles run code, so they reach only the sandboxes that this sign-in could change."""
    workspaces = [
        membership.workspace
        for membership in memberships_of(user, actor.token)
        if membership.role in ROLES_WITH[Ability.MANAGE_SANDBOXES]
        and meets_rule(membership.workspace.sign_in_rule, user, actor.proofs)
    ]
    own = Sandbox.objects.filter(workspace__in=workspaces, creator_email=user.email, task=None)
    own = own.exclude(state__in=GONE_OR_GOING)
    with_dotfiles = set(own.exclude(Q(token__scope=Scope.AGENT)).values_list("id", flat=True))
    rows = [
        Setup(
            sandbox_id=pk,
            needs_profile=True,
            dotfiles_url=user.dotfiles_url if pk in with_dotfiles else "",
            done_in_run=run_id,
        )
        for pk, run_id in own.order_by("id").values_list("id", "run")
    ]
    Setup.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["sandbox"],
        update_fields=["needs_profile", "dotfiles_url"],
    )
