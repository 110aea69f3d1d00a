"""Filters the audit log, and exports it."""

import difflib
import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import StreamingHttpResponse
from pydantic import BaseModel, Field

from common.errors import ApiError, quoted
from common.exports import BYTE_ORDER_MARK, content_type_of, csv_lines, json_chunks
from common.names import as_id
from common.paging import MAX_LIMIT, page_of
from common.quantities import parse_time
from workspaces.audit.sentences import IN_A_WORKSPACE, TOPICS
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import AuditEvent
from workspaces.web.downloads import attachment

Format = Literal["csv", "json"]

_ACTIONS_AND_TOPICS = [*TOPICS, *IN_A_WORKSPACE]


class Filters(BaseModel):
    action: str = Field("", description="An action like `sandbox.create`, or a topic like `sandbox`.")
    actor: str = Field("", description="Part of an email address or of a token's name, or a token's id.")
    subject: str = Field(
        "", description="Part of the name of the object that was acted on, or the object's id."
    )
    first: str = Field("", alias="from", description="The first day, in UTC, or an ISO time.")
    last: str = Field("", alias="to", description="The last day, which is included, or an ISO time.")


class EventSchema(BaseModel):
    id: int
    created_at: datetime
    actor: str | None = Field(description="Null when Sandglass itself acted.")
    by_operator: bool
    address: str | None
    token_id: UUID | None
    token_name: str | None
    action: str
    subject_id: str
    subject_name: str
    detail: dict[str, Any]

    @classmethod
    def of(cls, event: AuditEvent, actor: Actor) -> "EventSchema":
        fields = {name: getattr(event, name) for name in cls.model_fields}
        fields |= {"actor": event.actor or None, "token_name": event.token_name or None}
        if not actor.can(Ability.SEE_WORKSPACE):
            fields |= dict.fromkeys(("address", "token_id", "token_name"))
        return cls(**fields)


def check_filters(filters: Filters) -> None:
    if not all(text.isprintable() and len(text) <= 254 for text in dict(filters).values()):
        raise ApiError("invalid", "A filter is one line of up to 254 characters.")

    action = filters.action.strip().lower()
    if action and action not in _ACTIONS_AND_TOPICS:
        raise _unknown_action_error(action)

    since, until = _time_range(filters)
    if since and until and since >= until:
        raise ApiError(
            "invalid",
            "The first day or time is after the last.",
            api_advice="Swap `from` and `to`.",
            page_advice="Swap the two dates.",
        )


def visible_events(actor: Actor, filters: Filters) -> QuerySet[AuditEvent]:
    actor.require(Ability.SEE_WORKSPACE)
    check_filters(filters)

    events = AuditEvent.objects.filter(workspace=actor.workspace)
    if action := filters.action.strip().lower():
        events = events.filter(Q(action=action) | Q(action__startswith=f"{action}."))
    if who := filters.actor.strip():
        named = Q(actor__icontains=who) | Q(token_name__icontains=who)
        events = events.filter(Q(token_id=as_id(who)) if as_id(who) else named)
    if what := filters.subject.strip():
        events = events.filter(Q(subject_id=what.lower()) | Q(subject_name__icontains=what))

    since, until = _time_range(filters)
    if since:
        events = events.filter(created_at__gte=since)
    if until:
        events = events.filter(created_at__lt=until)
    return events


def export_events(actor: Actor, filters: Filters, format: Format) -> StreamingHttpResponse:
    batches = _batches(visible_events(actor, filters), actor)
    chunks = json_chunks("events", batches) if format == "json" else _csv(batches)
    name = f"{actor.workspace}-audit.{format}"
    return attachment((chunk.encode() for chunk in chunks), name=name, content_type=content_type_of(format))


def _time_range(filters: Filters) -> tuple[datetime | None, datetime | None]:
    since = parse_time(filters.first, field="from") if filters.first else None
    until = parse_time(filters.last, field="to", end_of_day=True) if filters.last else None
    return since, until


def _unknown_action_error(action: str) -> ApiError:
    similar = difflib.get_close_matches(action, _ACTIONS_AND_TOPICS, n=1)
    advice = f"Did you mean {similar[0]}?" if similar else f"The topics are {', '.join(TOPICS)}."
    return ApiError("invalid", f"There is no action or topic {quoted(action)}. {advice}", field="action")


def _batches(events: QuerySet[AuditEvent], actor: Actor) -> Iterator[list[dict[str, Any]]]:
    cursor = None
    while True:
        page = page_of(events, cursor, MAX_LIMIT)
        yield [EventSchema.of(event, actor).model_dump(mode="json") for event in page.rows]
        if not (cursor := page.next_cursor):
            return


def _csv(batches: Iterator[list[dict[str, Any]]]) -> Iterator[str]:
    yield BYTE_ORDER_MARK + csv_lines([list(EventSchema.model_fields)])
    for batch in batches:
        rows = (event | {"detail": json.dumps(event["detail"], ensure_ascii=False)} for event in batch)
        yield csv_lines(row.values() for row in rows)
