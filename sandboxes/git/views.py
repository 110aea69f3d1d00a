"""The Workspace page's Repositories tab."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse

from common.errors import ApiError
from sandboxes.git.access import find_repository, visible_repositories
from sandboxes.git.actions import register_repository, remove_repository
from sandboxes.git.remote import Credential
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor, form = request.actor, request.POST
    page = paged(request, visible_repositories(actor))
    context: dict[str, Any] = {"tab": "repositories", "page": page, "form": form}

    if "remove" in form:
        remove_repository(
            actor=actor, repository=(repository := find_repository(actor, form.get("remove", "")))
        )
        messages.success(request, f"{repository} is removed, and its credential forgotten.")
        return stay(request, "repositories", actor.workspace.name)

    if request.method == "POST":
        credential = Credential(**{name: form.get(name, "") for name in ("token", "app_id", "private_key")})
        try:
            repository = register_repository(
                actor=actor,
                url=form.get("url", ""),
                credential=credential,
                writable="writable" in form,
                workflows="workflows" in form,
                forge="github" if "enterprise" in form else None,
            )
            messages.success(request, f"{repository} is registered. Its git server accepted the credential.")
            return go_to(request, "repositories", actor.workspace.name)
        except ApiError as error:
            context["error"] = error
    return render_page(request, "sandboxes/git/repositories.html", context, partials=("new-repository",))
