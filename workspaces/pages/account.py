"""The Account page."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.amounts import parse_amount
from workspaces.credentials import issue_token, revoke_token
from workspaces.names import as_id
from workspaces.pages.frame import PageRequest, go_to, render_page, workspace_page
from workspaces.refusals import Refusal
from workspaces.ssh_keys import add_key, remove_key


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"public_url": settings.PUBLIC_URL}
    if request.method == "POST":
        try:
            cap = parse_amount(text) if (text := request.POST.get("spend_cap", "").strip()) else None
            _, context["secret"] = issue_token(
                actor=request.actor, name=request.POST.get("name", ""), spend_cap=cap
            )
        except Refusal as refusal:
            context["refusal"] = refusal

    context["tokens"] = request.user.tokens.filter(revoked_at=None).order_by("-created_at")
    return render_page(request, "workspaces/account.html", context, partials=("tokens",))


@require_POST
@workspace_page
def revoke(request: PageRequest, token_id: UUID) -> HttpResponse:
    revoke_token(actor=request.actor, token_id=token_id)
    messages.success(request, "The token is revoked.")
    return go_to(request, "account")


@require_POST
@workspace_page
def change_keys(request: PageRequest) -> HttpResponse:
    if key_id := as_id(request.POST.get("remove", "")):
        remove_key(actor=request.actor, key_id=key_id)
    else:
        add_key(actor=request.actor, text=request.POST.get("key", ""))
    return go_to(request, "account")
