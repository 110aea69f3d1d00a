"""The Account page's tabs for tokens, SSH keys and the CLI, and approving the CLI's login."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.amounts import parse_amount
from common.names import as_id
from common.refusals import Refusal
from workspaces.credentials import devices, tokens
from workspaces.credentials.ssh_keys import add_key, remove_key
from workspaces.pages.frame import PageRequest, go_to, render_page, signed_in, workspace_page
from workspaces.roles import Scope

_LIFETIMES = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "A year", "never": "Never"}
_SCOPES = {
    Scope.READ_ONLY: "Sees what you see, and changes nothing.",
    Scope.EXEC: "Runs commands and moves files in existing sandboxes.",
    Scope.AGENT: "Creates sandboxes, and reaches only its own.",
    Scope.FULL: "Does all that you can, in each of your workspaces.",
}


@workspace_page
def show_tokens(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"tab": "tokens", "scopes": _SCOPES, "lifetimes": _LIFETIMES}
    if request.method == "POST":
        try:
            context["secret"] = _issue(request)
        except Refusal as refusal:
            context |= {"refusal": refusal, "form": request.POST}

    context["tokens"] = tokens.visible_tokens(request.actor).order_by("-created_at")
    return render_page(request, "workspaces/tokens.html", context, partials=("tokens",))


@require_POST
@workspace_page
def revoke(request: PageRequest, token: str) -> HttpResponse:
    tokens.revoke_token(actor=request.actor, token=tokens.find_token(request.actor, token))
    messages.success(request, "The token is revoked.")
    return go_to(request, "tokens")


@workspace_page
def ssh_keys(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return render_page(request, "workspaces/ssh_keys.html", {"tab": "ssh_keys"})

    if key_id := as_id(request.POST.get("remove", "")):
        remove_key(actor=request.actor, key_id=key_id)
    else:
        add_key(actor=request.actor, text=request.POST.get("key", ""))
    return go_to(request, "ssh_keys")


@signed_in
def cli(request: PageRequest) -> HttpResponse:
    return render_page(request, "workspaces/cli.html", {"tab": "cli"})


@workspace_page
def approve_login(request: PageRequest) -> HttpResponse:
    """The code is typed and never part of a link, which would make it one click to approve a stranger's."""
    context: dict[str, Any] = {"code": request.POST.get("code", "")}
    if request.method == "POST":
        try:
            context["login"] = login = devices.find_login(request.actor, context["code"])
            if answer := request.POST.get("answer"):
                devices.answer_login(actor=request.actor, login=login, approved=answer == "approve")
                context["answer"] = answer
        except Refusal as refusal:
            return render_page(
                request, "workspaces/approve_login.html", {"refusal": refusal, "code": context["code"]}
            )
    return render_page(request, "workspaces/approve_login.html", context)


def _issue(request: PageRequest) -> str:
    form = request.POST
    cap = parse_amount(text, field="spend_cap") if (text := form.get("spend_cap", "").strip()) else None
    return tokens.issue_token(
        actor=request.actor,
        name=form.get("name", ""),
        scope=form.get("scope", Scope.FULL),
        expires_in=form.get("expires_in", tokens.DEFAULT_LIFETIME),
        spend_cap=cap,
    )[1]
