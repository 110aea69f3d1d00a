"""The Tasks page, a task's own page, and the form for a new one."""

import contextlib
from typing import Any

from django.http import HttpResponse, StreamingHttpResponse

from sandboxes.changes.diffs import SHOWN_BYTES, read_changes
from sandboxes.tasks.access import find_task, visible_tasks
from sandboxes.tasks.actions import TaskRequest, cancel_task, create_task
from sandboxes.tasks.downloads import download_log, download_patch
from sandboxes.tasks.forms import NewTaskForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    page = paged(request, visible_tasks(request.actor))
    return render_page(request, "sandboxes/tasks/tasks.html", {"page": page})


@workspace_page
def new(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.SEE_TASKS)
    actor.require(Ability.MANAGE_SANDBOXES)
    if request.method == "POST":
        options = TaskRequest(**submitted(request, NewTaskForm, actor=actor).options())
        return go_to(request, "task", actor.workspace.name, create_task(actor=actor, options=options).id)

    return render_page(request, "sandboxes/tasks/new.html", {"form": NewTaskForm(actor=actor)})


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
