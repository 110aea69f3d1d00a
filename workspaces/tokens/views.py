"""The Account page's Tokens tab."""

import contextlib
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from workspaces.auth.dependents import dependents_by_token
from workspaces.tokens import actions
from workspaces.tokens.forms import NewTokenForm, RotationForm
from workspaces.web.forms import submitted
from workspaces.web.pages import (
    PageRequest,
    account_actor,
    enter_workspace,
    go_to,
    last_actor,
    render_page,
    signed_in,
)


@signed_in
def show(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return _render(request)

    values = submitted(request, NewTokenForm).cleaned_data.copy()
    enter_workspace(request, values.pop("workspace"))
    return _render(request, actions.issue_token(actor=request.actor, **values)[1])


@require_POST
@signed_in
def rotate(request: PageRequest, token: str) -> HttpResponse:
    found = actions.find_token(actor := account_actor(request), token)
    grace = submitted(request, RotationForm).cleaned_data["grace"]
    return _render(request, actions.rotate_token(actor=actor, token=found, grace=grace)[1])


@require_POST
@signed_in
def revoke(request: PageRequest, token: str) -> HttpResponse:
    found = actions.find_token(actor := account_actor(request), token)
    gone = str(actions.revoke_token(actor=actor, token=found))
    messages.success(request, f"Revoked {found}, and with it {gone}." if gone else f"Revoked {found}.")
    return go_to(request, "tokens")


def _render(request: PageRequest, secret: str = "") -> HttpResponse:
    context: dict[str, Any] = {"tab": "tokens", "secret": secret}
    dependents = dependents_by_token(request.user)
    found = actions.visible_tokens(account_actor(request)).select_related("parent").order_by("-created_at")
    context["tokens"] = list(found)
    context["rows"] = [(token, str(dependents[token.id])) for token in found]
    # Someone who can enter no workspace can still rotate and revoke their tokens.
    with contextlib.suppress(ApiError):
        actor = getattr(request, "actor", None) or last_actor(request)
        context["form"] = NewTokenForm(initial={"workspace": actor.workspace.name})
    return render_page(request, "workspaces/tokens/tokens.html", context, partials=("tokens",))
