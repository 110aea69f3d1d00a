"""The route that lists a sandbox's audit events."""

from ninja import Router

from common.paging import DEFAULT_LIMIT
from sandboxes.access import activity_of, find_sandbox
from workspaces.audit.api import EventList
from workspaces.web.api import ApiRequest, Limit

router = Router(tags=["Sandboxes"])


@router.get("/sandboxes/{sandbox}/activity", response=EventList, summary="List what was done to a sandbox")
def list_activity(
    request: ApiRequest, sandbox: str, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> EventList:
    return EventList.of(activity_of(find_sandbox(request.auth, sandbox)), request.auth, cursor, limit)
