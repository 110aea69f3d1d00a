"""The Account page's Tokens tab."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.amounts import parse_amount
from common.errors import ApiError
from workspaces.auth.dependents import dependents_by_token
from workspaces.models import Scope
from workspaces.tokens import actions
from workspaces.web.pages import (
    PageRequest,
    account_actor,
    enter_workspace,
    go_to,
    render_page,
    signed_in,
)

_LIFETIMES = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "A year", "never": "Never"}
_SCOPES = {
    Scope.READ_ONLY: "Sees what you see, and changes nothing.",
    Scope.EXEC: "Runs commands and moves files in existing sandboxes.",
    Scope.AGENT: "Creates sandboxes, and reaches only its own.",
    Scope.FULL: "Does all that you can, in each of your workspaces.",
}


@signed_in
def show(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"tab": "tokens", "scopes": _SCOPES, "lifetimes": _LIFETIMES}
    if request.method == "POST":
        try:
            context["secret"] = _issue(request)
        except ApiError as error:
            context |= {"refusal": error, "form": request.POST}

    dependents = dependents_by_token(request.user)
    found = actions.visible_tokens(account_actor(request)).select_related("parent").order_by("-created_at")
    context["tokens"] = [(token, str(dependents[token.id])) for token in found]
    return render_page(request, "workspaces/tokens/tokens.html", context, partials=("tokens",))


@require_POST
@signed_in
def revoke(request: PageRequest, token: str) -> HttpResponse:
    found = actions.find_token(actor := account_actor(request), token)
    gone = str(actions.revoke_token(actor=actor, token=found))
    messages.success(request, f"Revoked {found}, and with it {gone}." if gone else f"Revoked {found}.")
    return go_to(request, "tokens")


def _issue(request: PageRequest) -> str:
    enter_workspace(request)
    form = request.POST
    cap = parse_amount(text, field="spend_cap") if (text := form.get("spend_cap", "").strip()) else None
    return actions.issue_token(
        actor=request.actor,
        name=form.get("name", ""),
        scope=form.get("scope", Scope.FULL),
        expires_in=form.get("expires_in", actions.DEFAULT_LIFETIME),
        spend_cap=cap,
    )[1]
