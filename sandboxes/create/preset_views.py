"""A preset's own pages: one that creates a sandbox from it, and one that changes it."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.create.preset_forms import EditPresetForm, UsePresetForm
from sandboxes.create.presets import delete_preset, save_preset
from sandboxes.create.views import create_and_open, describe_presets
from sandboxes.options import CreateRequest
from sandboxes.presets.access import find_preset
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page


@workspace_page
def use(request: PageRequest, preset: str) -> HttpResponse:
    request.actor.require(Ability.MANAGE_SANDBOXES)
    found = find_preset(request.actor, preset)
    if request.method == "POST":
        options = submitted(request, UsePresetForm, preset=found).options()
        return create_and_open(request, CreateRequest(preset=found.name, **options))

    context = {"form": UsePresetForm(preset=found), "card": describe_presets([found])[0]}
    return render_page(request, "sandboxes/create/use_preset.html", context)


@require_POST
@workspace_page
def create_at_once(request: PageRequest, preset: str) -> HttpResponse:
    return create_and_open(request, CreateRequest(preset=preset))


@workspace_page
def edit(request: PageRequest, preset: str) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    found = find_preset(actor, preset)
    if request.method != "POST":
        context = {"form": EditPresetForm(actor=actor, preset=found), "preset": found}
        return render_page(request, "sandboxes/create/edit_preset.html", context)

    form = submitted(request, EditPresetForm, actor=actor, preset=found)
    values = form.cleaned_data
    save_preset(
        actor=actor,
        name=found.name,
        options=CreateRequest(**form.options()),
        description=values["description"],
        edits_version=values["version"],
        unset=values["unset"],
    )
    messages.success(request, f"Saved the preset {found}.")
    return go_to(request, "new_sandbox", actor.workspace.name)


@require_POST
@workspace_page
def delete(request: PageRequest, preset: str) -> HttpResponse:
    messages.success(request, f"The preset {delete_preset(actor=request.actor, name=preset)} is deleted.")
    return go_to(request, "new_sandbox", request.actor.workspace.name)
