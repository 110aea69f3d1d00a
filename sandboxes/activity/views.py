"""A sandbox's Activity tab."""

from django.http import HttpResponse

from sandboxes.access import activity_of, find_sandbox
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    page = paged(request, activity_of(found))
    return render_page(
        request, "sandboxes/activity/activity.html", {"sandbox": found, "tab": "activity", "page": page}
    )
