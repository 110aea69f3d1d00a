"""The Workspace page's Secrets tab, and the page that changes one secret."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.access import visible_sandboxes
from sandboxes.models import GONE_OR_GOING
from sandboxes.secrets.access import find_secret, listed_secrets
from sandboxes.secrets.actions import Outcome, delete_secret, set_secret
from sandboxes.secrets.forms import EditSecretForm, NewSecretForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PAGE_ROWS, PageRequest, go_to, render_page, stay, workspace_page


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    if request.method == "POST":
        form = submitted(request, NewSecretForm, actor=actor)
        _report(
            request,
            set_secret(actor=actor, name=form.cleaned_data["name"], changes=form.changes(), is_new=True),
        )
        return stay(request, "secrets", actor.workspace.name)

    context = {"tab": "secrets", "secrets": listed_secrets(actor), "form": NewSecretForm(actor=actor)}
    return render_page(request, "sandboxes/secrets/secrets.html", context)


@workspace_page
def edit(request: PageRequest, secret_name: str) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    found = find_secret(actor, secret_name)
    if request.method == "POST":
        form = submitted(request, EditSecretForm, actor=actor, secret=found)
        version = form.cleaned_data["version"]
        _report(
            request, set_secret(actor=actor, name=found.name, changes=form.changes(), edits_version=version)
        )
        return go_to(request, "secrets", actor.workspace.name)

    sandboxes = visible_sandboxes(actor).filter(secrets=found).exclude(state__in=GONE_OR_GOING)
    context = {
        "tab": "secrets",
        "secret": found,
        "sandboxes": sandboxes.order_by("name")[:PAGE_ROWS],
        "form": EditSecretForm(actor=actor, secret=found),
    }
    return render_page(request, "sandboxes/secrets/secret.html", context)


@require_POST
@workspace_page
def delete(request: PageRequest, secret_name: str) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    _report(request, delete_secret(actor=actor, secret=find_secret(actor, secret_name)), verb="Deleted")
    return stay(request, "secrets", actor.workspace.name)


def _report(request: PageRequest, outcome: Outcome, verb: str = "Saved") -> None:
    if outcome.has_reached_all:
        messages.success(request, f"{verb} {outcome.secret}.")
    else:
        text = f"{verb} {outcome.secret}. A host did not answer, and its sandboxes follow once it does."
        messages.warning(request, text)
