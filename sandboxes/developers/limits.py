"""Reads the limits on developers, and holds a developer to them and to the workspace's presets."""

from collections import Counter
from typing import NamedTuple

from django.db.models import Count

from billing.models import Budget, Shortage
from billing.spending import Cap, spending_under
from common.errors import ApiError
from sandboxes.developers.models import DeveloperLimits
from sandboxes.hosts.placement import SizeAvailability
from sandboxes.models import Run, Size, WorkspacePolicy
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import Role, Workspace


class Limits(NamedTuple):
    max_running: int | None = None
    largest_size: Size | None = None
    monthly_spend: int | None = None

    def over(self, default: "Limits") -> "Limits":
        return Limits(*(other if own is None else own for own, other in zip(self, default, strict=True)))  # type: ignore[arg-type]

    def allows(self, size: Size) -> bool:
        largest = self.largest_size
        return not largest or (size.vcpus <= largest.vcpus and size.memory_mib <= largest.memory_mib)


class Standing(NamedTuple):
    """A person's limits, and how much of them is used."""

    email: str
    own: Limits
    limits: Limits
    running: int
    spent: int

    @property
    def has_own_limits(self) -> bool:
        return self.own != Limits()


def stored_limits(workspace: Workspace, emails: list[str]) -> dict[str, Limits]:
    """Returns what is set for each of these people, and under "" the default."""
    keys = ["", *emails]
    rows = DeveloperLimits.objects.filter(workspace=workspace, email__in=keys).select_related("largest_size")
    counts = {row.email: (row.max_running, row.largest_size) for row in rows}
    spend = Budget.objects.filter(wallet=workspace.id, kind=Budget.Kind.LIMIT, key__in=keys)
    amounts = dict(spend.values_list("key", "amount"))
    return {key: Limits(*counts.get(key, (None, None)), amounts.get(key)) for key in keys}


def standings_of(workspace: Workspace, emails: list[str], stored: dict[str, Limits]) -> list[Standing]:
    live = Run.objects.filter(ended_at=None, sandbox__workspace=workspace, sandbox__creator_email__in=emails)
    running = Counter(dict(live.values_list("sandbox__creator_email").annotate(Count("pk"))))
    spent = spending_under([Cap(Shortage.LIMIT, workspace.id, email) for email in emails])
    return [
        Standing(cap.key, stored[cap.key], stored[cap.key].over(stored[""]), running[cap.key], nanos)
        for cap, nanos in spent.items()
    ]


def own_standing(actor: Actor) -> Standing:
    """Only a developer has limits."""
    actor.require(Ability.SEE_PRICES)
    emails = [actor.user.email]
    is_limited = actor.role == Role.DEVELOPER
    stored = stored_limits(actor.workspace, emails) if is_limited else dict.fromkeys(["", *emails], Limits())
    return standings_of(actor.workspace, emails, stored)[0]


def limits_of(actor: Actor) -> Limits:
    if actor.role != Role.DEVELOPER:
        return Limits()
    stored = stored_limits(actor.workspace, [actor.user.email])
    return stored[actor.user.email].over(stored[""])


def too_large_reason(limits: Limits, size: Size) -> str | None:
    return None if limits.allows(size) else f"Your largest size is {limits.largest_size}"


def within_limits(limits: Limits, choices: list[SizeAvailability]) -> list[SizeAvailability]:
    """The sizes that are too large come back as blocked, so that none of them is the default."""
    return [each.blocked_by(too_large_reason(limits, each.size) or each.blocking_reason) for each in choices]


def require_size_allowed(limits: Limits, size: Size) -> None:
    if reason := too_large_reason(limits, size):
        raise ApiError("forbidden", f"{reason}. An owner or admin can raise that limit.", field="size")


def is_held_to_presets(actor: Actor) -> bool:
    return actor.role == Role.DEVELOPER and WorkspacePolicy.objects.get(pk=actor.workspace.id).presets_only


def refuse_if_held_to_presets(actor: Actor, what: str) -> None:
    """`what` completes the sentence "You cannot …"."""
    if is_held_to_presets(actor):
        raise ApiError(
            "forbidden",
            f"{actor.workspace} holds developers to its presets, so you cannot {what}. An owner or admin can.",
        )
