"""A sandbox's Changes tab."""

import contextlib
import io
import os
from typing import Any
from urllib.parse import quote

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from common.names import printable
from sandboxes.access import ending_with_access, find_sandbox
from sandboxes.changes import reading
from sandboxes.changes.actions import DEFAULT_REPOSITORY, commit_changes, push_commits
from sandboxes.changes.forms import CommitForm, RepositoryForm
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import failure_message
from sandboxes.git.access import repository_access
from sandboxes.models import Sandbox, State
from workspaces.auth.roles import Ability
from workspaces.web.downloads import attachment
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, go_to, is_refresh, render_page, workspace_page

# After this long, the page shows the command's output as it comes.
WAIT_SECONDS = 10


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    wanted = query_values(request, RepositoryForm)["repository"]
    context: dict[str, Any] = {"sandbox": found, "tab": "changes"}
    if found.state == State.RUNNING and not is_refresh(request):
        try:
            if paths := reading.repositories(request.actor, found):
                chosen = wanted if wanted in paths else paths[0]
                context |= {"repositories": [_link(path) for path in paths], "repository": _link(chosen)}
                status, changes = reading.changes_in(request.actor, found, chosen)
                if chosen == DEFAULT_REPOSITORY and not _may_push(found):
                    status = status._replace(unpushed=None)
                context |= {
                    "status": status,
                    "changes": changes,
                    "form": CommitForm(initial={"tree": status.tree}),
                }
        except ApiError as error:
            context["error"] = error
    return render_page(request, "sandboxes/changes/changes.html", context)


@workspace_page
def patch(request: PageRequest, sandbox: str) -> StreamingHttpResponse:
    found = find_sandbox(request.actor, sandbox)
    repository = query_values(request, RepositoryForm)["repository"] or DEFAULT_REPOSITORY
    content = io.BytesIO(reading.patch_of(request.actor, found, repository))
    return ending_with_access(
        attachment(iter(lambda: content.read(2**20), b""), name=f"{found}.patch"), found
    )


@require_POST
@workspace_page
def commit(request: PageRequest, sandbox: str) -> HttpResponse:
    found, repository = _target(request, sandbox)
    values = submitted(request, CommitForm).cleaned_data
    pushes = values.pop("push")
    started = commit_changes(actor=request.actor, sandbox=found, repository=repository, **values)
    command = refresh_command(started, wait_seconds=WAIT_SECONDS)
    if command.is_finished and command.exit_code != 0:
        raise ApiError(
            "conflict", f"Nothing was committed. {failure_message(command)} Its output is under Commands."
        )
    if not command.is_finished:
        messages.warning(
            request, f"The commit is still running.{' Push once it has ended.' if pushes else ''}"
        )
        return go_to(request, "command", request.actor.workspace.name, found.id, command.id)

    messages.success(request, "Committed.")
    return _push(request, found, repository) if pushes else _go_back(request, found, repository)


@require_POST
@workspace_page
def push(request: PageRequest, sandbox: str) -> HttpResponse:
    return _push(request, *_target(request, sandbox))


def _may_push(sandbox: Sandbox) -> bool:
    """A clone that someone made by hand does not use the proxy."""
    with contextlib.suppress(ApiError):
        return not (sandbox.has_checkout and repository_access(sandbox).blocking_reason)
    return False


def _target(request: PageRequest, sandbox: str) -> tuple[Sandbox, str]:
    found = find_sandbox(request.actor, sandbox)
    request.actor.require(Ability.USE_SANDBOXES)
    return found, query_values(request, RepositoryForm)["repository"] or DEFAULT_REPOSITORY


def _push(request: PageRequest, sandbox: Sandbox, repository: str) -> HttpResponse:
    started = push_commits(actor=request.actor, sandbox=sandbox, repository=repository)
    command = refresh_command(started, wait_seconds=WAIT_SECONDS)
    if command.exit_code == 0:
        messages.success(request, "Pushed.")
        return _go_back(request, sandbox, repository)
    if command.is_finished:
        messages.error(request, "The push failed.")
    return go_to(request, "command", request.actor.workspace.name, sandbox.id, command.id)


def _go_back(request: PageRequest, sandbox: Sandbox, repository: str) -> HttpResponse:
    return go_to(
        request,
        reverse("changes", args=[request.actor.workspace.name, sandbox.id]) + _link(repository)["query"],
    )


def _link(path: str) -> dict[str, str]:
    return {"label": printable(path, "\ufffd"), "query": f"?repository={quote(os.fsencode(path))}"}
