"""The Workspace page's Audit log tab."""

from django.http import HttpResponse, StreamingHttpResponse

from workspaces.audit.forms import AuditExportForm, AuditFilterForm
from workspaces.audit.reading import export_events, visible_events
from workspaces.auth.roles import Ability
from workspaces.web.forms import queried, valid_query
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.SEE_WORKSPACE)
    form = queried(request, AuditFilterForm)
    page = paged(request, visible_events(request.actor, form.filters())) if form.is_valid() else None
    return render_page(request, "workspaces/audit/audit.html", {"tab": "audit", "form": form, "page": page})


@workspace_page
def export(request: PageRequest) -> StreamingHttpResponse:
    request.actor.require(Ability.SEE_WORKSPACE)
    form = valid_query(request, AuditExportForm)
    return export_events(request.actor, form.filters(), form.cleaned_data["format"] or "csv")
