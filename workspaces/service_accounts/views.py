"""The Workspace page's Service accounts tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.auth.roles import Ability
from workspaces.service_accounts import actions
from workspaces.service_accounts.forms import NewServiceAccountForm
from workspaces.tokens.forms import RotationForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return _render(request)

    request.actor.require(Ability.MANAGE_WORKSPACE)
    values = submitted(request, NewServiceAccountForm).cleaned_data
    return _render(request, actions.create_account(actor=request.actor, **values)[1])


@require_POST
@workspace_page
def rotate(request: PageRequest, account: str) -> HttpResponse:
    request.actor.require(Ability.MANAGE_WORKSPACE)
    grace = submitted(request, RotationForm).cleaned_data["grace"]
    return _render(request, actions.rotate_account(actor=request.actor, name=account, grace=grace)[1])


@require_POST
@workspace_page
def delete(request: PageRequest, account: str) -> HttpResponse:
    deleted = actions.delete_account(actor=request.actor, name=account)
    messages.success(request, f"Deleted the service account {deleted.name}.")
    return go_to(request, "service_accounts", request.actor.workspace.name)


def _render(request: PageRequest, secret: str = "") -> HttpResponse:
    accounts = actions.visible_accounts(request.actor)
    context = {
        "tab": "service_accounts",
        "accounts": accounts,
        "tokens": [account.token for account in accounts],
        "secret": secret,
        "form": NewServiceAccountForm(),
    }
    return render_page(request, "workspaces/service_accounts/accounts.html", context, partials=("tokens",))
