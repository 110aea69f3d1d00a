"""Sets the limits on one developer or on all of them."""

from decimal import Decimal
from typing import TypedDict, Unpack

from django.db import transaction

from billing.budgets.actions import save_budget
from billing.models import Budget
from billing.money import to_nanos
from billing.wallets import lock_wallet
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from sandboxes.developers.models import DeveloperLimits
from sandboxes.hosts.placement import find_size, list_size_availability
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.members.emails import clean_email
from workspaces.models import Role

MAX_RUNNING = 100_000


class LimitChanges(TypedDict, total=False):
    """None removes a limit. A developer then has the workspace's default."""

    max_running: int | None
    largest_size: str | None
    monthly_spend: Decimal | None


def developers_of(actor: Actor) -> list[str]:
    actor.require(Ability.SEE_WORKSPACE)
    developers = actor.workspace.memberships.filter(role=Role.DEVELOPER).order_by("user__email")
    return list(developers.values_list("user__email", flat=True))


def find_developer(actor: Actor, person: str) -> str:
    if (email := clean_email(person)) not in developers_of(actor):
        raise ApiError(
            "not_found", f"{quoted(email)} is not a developer in {actor.workspace}.", field="person"
        )
    return email


@transaction.atomic
def set_limits(*, actor: Actor, person: str | None = None, **changes: Unpack[LimitChanges]) -> None:
    """Without a person, these are the defaults. Running sandboxes go on, unless the spend limit is used up."""
    actor.require(Ability.MANAGE_WORKSPACE)
    email = "" if person is None else find_developer(actor, person)
    if not 0 <= (changes.get("max_running") or 0) <= MAX_RUNNING:
        raise ApiError("invalid", f"A limit is from 0 to {MAX_RUNNING:,} sandboxes.", field="max_running")

    wallet = lock_wallet(actor.workspace.id)
    row, _ = DeveloperLimits.objects.get_or_create(workspace=actor.workspace, email=email)
    row.max_running = changes.get("max_running", row.max_running)
    if "largest_size" in changes:
        name = changes["largest_size"]
        row.largest_size = find_size(name, list_size_availability()).size if name else None
    row.save()
    if "monthly_spend" in changes:
        amount = changes["monthly_spend"]
        save_budget(wallet, Budget.Kind.LIMIT, email, None if amount is None else to_nanos(amount))

    if changes:
        shown = {name: None if value is None else str(value) for name, value in changes.items()}
        audit(actor, "member.limits", actor.workspace, person=email, **shown)
        notify_pages(actor.workspace.id)
