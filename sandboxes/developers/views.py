"""The Workspace page's Developers tab."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse

from billing.wallets import lock_wallet
from sandboxes.developers import actions
from sandboxes.developers.forms import LimitsForm, PersonForm
from sandboxes.developers.limits import standings_of, stored_limits
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    """The form is for the developer whom the address names, or else for the defaults."""
    actor, workspace = request.actor, request.actor.workspace
    actor.require(Ability.MANAGE_WORKSPACE)
    named = query_values(request, PersonForm)["person"]
    person = named and actions.find_developer(actor, named)
    if request.method == "POST":
        return _save_limits(request, person)

    emails = actions.developers_of(actor)
    stored = stored_limits(workspace, emails)
    context = {
        "tab": "developers",
        "person": person,
        "standings": standings_of(workspace, emails, stored),
        "form": LimitsForm(limits=stored[person], is_default=not person),
    }
    return render_page(request, "sandboxes/developers/developers.html", context)


@transaction.atomic
def _save_limits(request: PageRequest, person: str) -> HttpResponse:
    workspace = request.actor.workspace
    lock_wallet(workspace.id)
    form = submitted(
        request, LimitsForm, limits=stored_limits(workspace, [person])[person], is_default=not person
    )
    actions.set_limits(actor=request.actor, person=person or None, **form.changes())
    messages.success(request, f"Saved the limits of {person or 'each developer'}.")
    return stay(request, "developers", workspace.name)
