"""The routes for the audit log."""

from typing import Annotated

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel

from common.paging import DEFAULT_LIMIT, page_of
from workspaces.audit.reading import EventSchema, Filters, Format, export_events, visible_events
from workspaces.auth.actors import Actor
from workspaces.models import AuditEvent
from workspaces.web.api import ApiRequest, Limit

router = Router(tags=["Audit log"])


class EventList(BaseModel):
    events: list[EventSchema]
    next_cursor: str | None

    @classmethod
    def of(cls, events: QuerySet[AuditEvent], actor: Actor, cursor: str | None, limit: int) -> "EventList":
        page = page_of(events, cursor, limit)
        return cls(events=[EventSchema.of(event, actor) for event in page.rows], next_cursor=page.next_cursor)


@router.get("/audit", response=EventList, summary="List the audit log's events, newest first")
def list_events(
    request: ApiRequest,
    filters: Annotated[Filters, Query()],
    cursor: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
) -> EventList:
    return EventList.of(visible_events(request.auth, filters), request.auth, cursor, limit)


@router.get("/audit/export", summary="Download the audit log as CSV or JSON")
def export_audit(
    request: ApiRequest, filters: Annotated[Filters, Query()], format: Format = "csv"
) -> StreamingHttpResponse:
    return export_events(request.auth, filters, format)
