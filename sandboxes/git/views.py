"""The Workspace page's Repositories tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.git.access import find_repository, visible_repositories
from sandboxes.git.actions import register_repository, remove_repository
from sandboxes.git.forms import NewRepositoryForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        actor.require(Ability.MANAGE_WORKSPACE)
        repository = register_repository(actor=actor, **submitted(request, NewRepositoryForm).arguments())
        messages.success(request, f"{repository} is registered. Its git server accepted the credential.")
        return stay(request, "repositories", actor.workspace.name)

    page = paged(request, visible_repositories(actor))
    context = {"tab": "repositories", "page": page, "form": NewRepositoryForm()}
    return render_page(request, "sandboxes/git/repositories.html", context)


@require_POST
@workspace_page
def remove(request: PageRequest, repository: str) -> HttpResponse:
    found = find_repository(request.actor, repository)
    remove_repository(actor=request.actor, repository=found)
    messages.success(request, f"{found} is removed, and its credential is deleted.")
    return stay(request, "repositories", request.actor.workspace.name)
