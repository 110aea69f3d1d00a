"""A sandbox's Ports tab, and the portal's part in signing a visitor in to a preview."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.views.decorators.http import require_GET, require_POST

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.models import GONE_OR_GOING
from sandboxes.ports.listeners import listeners_of
from sandboxes.previews.access import find_grant, find_preview, may_change_sharing, require_may_change_sharing
from sandboxes.previews.actions import expose_port, revoke_grant, unexpose_port
from sandboxes.previews.addresses import Address
from sandboxes.previews.forms import CertificateQuery, ExposeForm, SharePreviewForm, SignInQuery
from sandboxes.previews.listing import row_of, rows_of
from sandboxes.previews.models import Preview
from sandboxes.previews.sign_in import return_url
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, render_page, signed_in, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    context: dict[str, Any] = {
        "sandbox": found,
        "tab": "ports",
        "has_previews": bool(settings.PREVIEW_DOMAIN),
    }
    try:
        listeners = {} if found.is_unreachable else listeners_of(found)
    except ApiError as error:
        listeners, context["error"] = {}, error

    context |= {
        "rows": rows_of(found, listeners),
        "form": ExposeForm(),
        "may_share": may_change_sharing(request.actor),
    }
    if (
        context["may_share"]
        and settings.PREVIEW_SHARING != "none"
        and any(row.preview for row in context["rows"])
    ):
        context["share_form"] = SharePreviewForm(sandbox=found)
    return render_page(request, "sandboxes/previews/ports.html", context)


@require_POST
@workspace_page
def expose(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    actor.require(Ability.USE_SANDBOXES)
    preview, _ = expose_port(actor=actor, sandbox=found, **submitted(request, ExposeForm).cleaned_data)
    messages.success(request, f"Port {preview.port} has a preview.")
    return stay(request, "ports", actor.workspace.name, found.id)


@require_POST
@workspace_page
def share(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_may_change_sharing(actor)
    options = submitted(request, SharePreviewForm, sandbox=found).options()
    preview, url = expose_port(actor=actor, sandbox=found, **options)
    context = {"url": url, "port": preview.port, "is_link": url != preview.address.url}
    context["is_public"] = row_of(preview).public is not None
    return render_page(request, "sandboxes/previews/shared.html", context)


@require_POST
@workspace_page
def unexpose(request: PageRequest, sandbox: str, port: int) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    actor.require(Ability.USE_SANDBOXES)
    unexpose_port(actor=actor, preview=find_preview(found, port))
    messages.success(request, f"Removed the preview of port {port}.")
    return stay(request, "ports", actor.workspace.name, found.id)


@require_POST
@workspace_page
def revoke(request: PageRequest, sandbox: str, port: int, link: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_may_change_sharing(actor)
    revoke_grant(actor=actor, grant=(grant := find_grant(find_preview(found, port), link)))
    messages.success(request, "Revoked the link." if grant.digest else f"Port {port} is no longer public.")
    return stay(request, "ports", actor.workspace.name, found.id)


@require_GET
@signed_in
def sign_in(request: PageRequest, sandbox: UUID, port: int) -> HttpResponseBase:
    """An outsider does not learn whose preview it is."""
    own = Preview.objects.filter(sandbox=sandbox, sandbox__workspace__memberships__user=request.user)
    if not (name := own.values_list("sandbox__workspace__name", flat=True).first()):
        raise ApiError("not_found", f"There is no such preview, or {request.user} may not open it.")
    return _send_back(request, workspace=name, sandbox=str(sandbox), port=port)


@workspace_page
def _send_back(request: PageRequest, sandbox: str, port: int) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    request.actor.require(Ability.USE_SANDBOXES)
    address, query = find_preview(found, port).address, query_values(request, SignInQuery)
    return HttpResponseRedirect(
        return_url(address, str(request.session.session_key), query["state"], query["next"])
    )


@require_GET
def check_name(request: HttpRequest) -> HttpResponse:
    """Tells Caddy whether a name is worth a certificate."""
    address = Address.of_host(query_values(request, CertificateQuery)["domain"])
    previews = Preview.objects.exclude(sandbox__state__in=GONE_OR_GOING)
    if not (address and previews.filter(sandbox=address.sandbox_id, port=address.port).exists()):
        raise ApiError("not_found", "No preview has that name.")
    return HttpResponse("ok\n", content_type="text/plain")
