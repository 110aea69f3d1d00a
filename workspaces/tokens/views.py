"""The Account page's tabs for tokens, SSH keys and the CLI, and approving the CLI's login."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.amounts import parse_amount
from common.errors import Refusal
from common.names import as_id
from workspaces.auth.actors import AccountActor
from workspaces.auth.dependents import dependents_by_token
from workspaces.auth.roles import Scope
from workspaces.login import cli_logins
from workspaces.ssh_keys.actions import add_key, remove_key, visible_keys
from workspaces.tokens import actions
from workspaces.web.pages import PageRequest, enter_workspace, go_to, render_page, signed_in, workspace_page

_LIFETIMES = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "A year", "never": "Never"}
_SCOPES = {
    Scope.READ_ONLY: "Sees what you see, and changes nothing.",
    Scope.EXEC: "Runs commands and moves files in existing sandboxes.",
    Scope.AGENT: "Creates sandboxes, and reaches only its own.",
    Scope.FULL: "Does all that you can, in each of your workspaces.",
}


@signed_in
def show_tokens(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"tab": "tokens", "scopes": _SCOPES, "lifetimes": _LIFETIMES}
    if request.method == "POST":
        try:
            context["secret"] = _issue(request)
        except Refusal as refusal:
            context |= {"refusal": refusal, "form": request.POST}

    dependents = dependents_by_token(request.user)
    found = actions.visible_tokens(_account(request)).select_related("parent").order_by("-created_at")
    context["tokens"] = [(token, str(dependents[token.id])) for token in found]
    return render_page(request, "workspaces/tokens/tokens.html", context, partials=("tokens",))


@require_POST
@signed_in
def revoke(request: PageRequest, token: str) -> HttpResponse:
    found = actions.find_token(actor := _account(request), token)
    gone = str(actions.revoke_token(actor=actor, token=found))
    messages.success(request, f"Revoked {found}, and with it {gone}." if gone else f"Revoked {found}.")
    return go_to(request, "tokens")


@signed_in
def ssh_keys(request: PageRequest) -> HttpResponse:
    actor = _account(request)
    if request.method != "POST":
        context = {"tab": "ssh_keys", "keys": visible_keys(actor).select_related("token")}
        return render_page(request, "workspaces/ssh_keys/ssh_keys.html", context)

    if key_id := as_id(request.POST.get("remove", "")):
        remove_key(actor=actor, key_id=key_id)
    else:
        add_key(actor=actor, text=request.POST.get("key", ""))
    return go_to(request, "ssh_keys")


@signed_in
def cli(request: PageRequest) -> HttpResponse:
    return render_page(request, "workspaces/login/cli.html", {"tab": "cli"})


@workspace_page
def approve_login(request: PageRequest) -> HttpResponse:
    """The code is typed and never part of a link, which would make it one click to approve a stranger's."""
    context: dict[str, Any] = {"code": request.POST.get("code", "")}
    if request.method == "POST":
        try:
            context["login"] = login = cli_logins.find_login(request.actor, context["code"])
            if answer := request.POST.get("answer"):
                cli_logins.answer_login(actor=request.actor, login=login, approved=answer == "approve")
                context["answer"] = answer
        except Refusal as refusal:
            return render_page(
                request, "workspaces/login/approve_login.html", {"refusal": refusal, "code": context["code"]}
            )
    return render_page(request, "workspaces/login/approve_login.html", context)


def _account(request: PageRequest) -> AccountActor:
    return AccountActor(request.user, address=request.META.get("REMOTE_ADDR"))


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
