"""Filters and sorts the list of sandboxes, for its page and for the API."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import BigIntegerField, Case, Exists, F, FloatField, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Cast, Coalesce, Extract, Floor
from django.utils import timezone

from common.errors import ApiError, quoted
from common.labels import having_labels
from common.paging import Page, page_of
from sandboxes.models import MAX_TTL_SECONDS, Run, Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.members.emails import clean_email

DEFAULT_SORT = "-created"

_KEYS: dict[str, Any] = {
    "created": F("created_at"),
    "name": F("name"),
    "state": F("state"),
    "size": F("size__vcpus") * 2**24 + F("size__memory_mib"),
    "creator": F("creator_email"),
    "expires": F("expires_at"),
    "cpu": Coalesce("run__use__cpu_cores", -1.0),
    "memory": Coalesce("run__use__memory_bytes", -1, output_field=BigIntegerField()),
}
SORTS = (*_KEYS, "cost")


def matching(actor: Actor, *, labels: Sequence[str], person: str | None, mine: bool = False) -> Q:
    people = [*([clean_email(person)] if person else []), *([actor.user.email] if mine else [])]
    return Q(having_labels(labels), *(Q(creator_email=email) for email in people))


def running_between(start: datetime, end: datetime) -> Q:
    runs = Run.objects.filter(sandbox=OuterRef("pk"), started_at__lt=end).exclude(ended_at__lte=start)
    # No sandbox lives longer than this, apart from its wait for drives, so the index on time narrows the search.
    oldest = start - timedelta(days=1, seconds=MAX_TTL_SECONDS)
    return Q(Exists(runs), created_at__range=(oldest, end))


def sorted_page(
    actor: Actor, rows: QuerySet[Sandbox], sort: str, cursor: str | None, limit: int
) -> Page[Sandbox]:
    """`sort` is one of `SORTS`, with a minus in front for the largest or latest first."""
    name = sort.removeprefix("-")
    if name not in SORTS:
        message = f"Sandboxes are sorted by {', '.join(SORTS)}, and not by {quoted(sort)}. A minus reverses the order."
        raise ApiError("invalid", message, field="sort")
    if name == "cost":
        actor.require(Ability.SEE_PRICES)
    rows = rows.annotate(key=_cost(actor) if name == "cost" else _KEYS[name])
    return page_of(rows, cursor, limit, by="key", descending=sort != name)


def _cost(actor: Actor) -> Any:
    """Leaves out rounding. What the actor may not see counts as nothing, so that the order does not reveal it."""
    live = Q(run__ended_at=None, run__started_at__isnull=False)
    seconds = Floor(Extract(Value(timezone.now()) - F("run__started_at"), "epoch"))
    so_far = Cast(seconds, FloatField()) * F("run__hold__nanos_per_hour") / 3600
    cost = Cast("ended_cost", FloatField()) + Case(When(live, so_far), default=0.0)
    return (
        cost
        if actor.can(Ability.SEE_MONEY)
        else Case(When(Q(creator_email=actor.user.email), cost), default=0.0)
    )
