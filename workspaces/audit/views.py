"""The Workspace page's Audit log tab."""

from django.http import HttpResponse, StreamingHttpResponse

from workspaces.audit.event_types import TOPICS
from workspaces.audit.reading import Filters, export_events, visible_events
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    filters = Filters.model_validate(request.GET.dict())
    page = paged(request, visible_events(request.actor, filters))
    context = {"tab": "audit", "page": page, "filters": filters, "topics": TOPICS}
    return render_page(request, "workspaces/audit/audit.html", context)


@workspace_page
def export(request: PageRequest) -> StreamingHttpResponse:
    filters = Filters.model_validate(request.GET.dict())
    return export_events(request.actor, filters, "json" if request.GET.get("format") == "json" else "csv")
