"""A sandbox's Forks tab."""

from django.contrib import messages
from django.http import HttpResponse

from sandboxes.access import find_sandbox, listed_sandboxes, require_control
from sandboxes.forks.actions import ForkRequest, fork_sandbox
from sandboxes.forks.forms import ForkForm
from sandboxes.models import GONE
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page
from workspaces.web.submissions import submission_key


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    if request.method == "POST":
        require_control(actor, found)
        wanted = ForkRequest(**submitted(request, ForkForm).cleaned_data)
        forks = fork_sandbox(
            actor=actor, sandbox=found, wanted=wanted, idempotency_key=submission_key(request)
        )
        messages.success(
            request, f"{forks[0]} is running." if len(forks) == 1 else f"{len(forks)} forks are running."
        )
        return stay(request, "forks", actor.workspace.name, found.id)

    page = paged(request, listed_sandboxes(actor).filter(forked_from=found).exclude(state__in=GONE))
    context = {"sandbox": found, "tab": "forks", "form": ForkForm(), "page": page}
    return render_page(request, "sandboxes/forks/forks.html", context)
