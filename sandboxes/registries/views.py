"""The Images page's Registries tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.registries.access import find_registry, visible_registries
from sandboxes.registries.actions import add_registry, remove_registry
from sandboxes.registries.forms import NewRegistryForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        actor.require(Ability.MANAGE_WORKSPACE)
        registry = add_registry(actor=actor, **submitted(request, NewRegistryForm).cleaned_data)
        messages.success(request, f"{registry} is added. Its images can now be pulled.")
        return stay(request, "registries", actor.workspace.name)

    context = {
        "tab": "registries",
        "registries": visible_registries(actor).order_by("host"),
        "form": NewRegistryForm(),
    }
    return render_page(request, "sandboxes/registries/registries.html", context)


@require_POST
@workspace_page
def remove(request: PageRequest, registry: str) -> HttpResponse:
    request.actor.require(Ability.MANAGE_WORKSPACE)
    remove_registry(actor=request.actor, registry=(found := find_registry(request.actor, registry)))
    messages.success(request, f"{found} is removed, and its credential is deleted.")
    return stay(request, "registries", request.actor.workspace.name)
