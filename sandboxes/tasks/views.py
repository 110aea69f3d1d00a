"""The Tasks page, a task's own page, and the form for a new one."""

import contextlib
from typing import Any

from django.http import HttpResponse, QueryDict, StreamingHttpResponse

from common.errors import ApiError
from sandboxes.changes.diffs import SHOWN_BYTES, read_changes
from sandboxes.commands.variables import parse_variables
from sandboxes.git.access import visible_repositories
from sandboxes.hosts.placement import default_size, list_size_availability
from sandboxes.snapshots.access import visible_snapshots
from sandboxes.tasks.access import find_task, visible_tasks
from sandboxes.tasks.actions import TaskRequest, cancel_task, create_task
from sandboxes.tasks.downloads import download_log, download_patch
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page

_TIME_LIMITS = ["15m", "1h", "3h", "7h"]


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    page = paged(request, visible_tasks(request.actor))
    return render_page(request, "sandboxes/tasks/tasks.html", {"page": page})


@workspace_page
def new(request: PageRequest) -> HttpResponse:
    actor, form = request.actor, request.POST
    actor.require(Ability.MANAGE_SANDBOXES)
    context: dict[str, Any] = {"form": form, "order": {"repo": form.get("repo")}, "time_limits": _TIME_LIMITS}
    if request.method == "POST":
        try:
            return go_to(
                request, "task", actor.workspace.name, create_task(actor=actor, options=_order(form)).id
            )
        except ApiError as error:
            context["error"] = error

    context |= {
        "offers": (choices := list_size_availability()),
        "size": form.get("size") or default_size(choices).size.name,
        "repositories": visible_repositories(actor).filter(is_writable=True).order_by("url"),
        "snapshots": visible_snapshots(actor).order_by("name"),
    }
    return render_page(request, "sandboxes/tasks/new.html", context, partials=("order",))


@workspace_page
def show(request: PageRequest, task: str) -> HttpResponse:
    found = find_task(request.actor, task)
    if request.method == "POST":
        cancel_task(actor=request.actor, task=found)
        return stay(request, "task", request.actor.workspace.name, found.id)

    context: dict[str, Any] = {"task": found, "sandbox": found.sandbox}
    if found.patch:
        with contextlib.suppress(FileNotFoundError), found.patch.open("rb") as file:
            context["changes"] = read_changes(found.sandbox.checkout.branch, file.read(SHOWN_BYTES))
    return render_page(request, "sandboxes/tasks/task.html", context)


@workspace_page
def log(request: PageRequest, task: str) -> StreamingHttpResponse:
    return download_log(find_task(request.actor, task))


@workspace_page
def patch(request: PageRequest, task: str) -> StreamingHttpResponse:
    return download_patch(find_task(request.actor, task))


def _order(form: QueryDict) -> TaskRequest:
    texts = {name: form.get(name, "").replace("\r\n", "\n") for name in ("repo", "command", "prompt", "env")}
    optional = ("base", "branch", "title", "time_limit", "spend_limit", "size", "snapshot")
    given: dict[str, Any] = {name: form.get(name, "").strip() or None for name in optional}
    given |= texts | {"env": parse_variables(texts["env"]), "pull_request": "pull_request" in form}
    return TaskRequest(**given)
