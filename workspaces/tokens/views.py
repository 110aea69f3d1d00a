"""The Account page's Tokens tab."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.auth.dependents import dependents_by_token
from workspaces.tokens import actions
from workspaces.tokens.forms import NewTokenForm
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
    context: dict[str, Any] = {"tab": "tokens"}
    if request.method == "POST":
        values = submitted(request, NewTokenForm).cleaned_data.copy()
        enter_workspace(request, values.pop("workspace"))
        _, context["secret"] = actions.issue_token(actor=request.actor, **values)

    dependents = dependents_by_token(request.user)
    found = actions.visible_tokens(account_actor(request)).select_related("parent").order_by("-created_at")
    context["tokens"] = list(found)
    context["rows"] = [(token, str(dependents[token.id])) for token in found]
    if request.user.memberships.exists():
        actor = getattr(request, "actor", None) or last_actor(request)
        context["form"] = NewTokenForm(initial={"workspace": actor.workspace.name})
    return render_page(request, "workspaces/tokens/tokens.html", context, partials=("tokens",))


@require_POST
@signed_in
def revoke(request: PageRequest, token: str) -> HttpResponse:
    found = actions.find_token(actor := account_actor(request), token)
    gone = str(actions.revoke_token(actor=actor, token=found))
    messages.success(request, f"Revoked {found}, and with it {gone}." if gone else f"Revoked {found}.")
    return go_to(request, "tokens")
