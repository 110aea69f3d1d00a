"""A sandbox's Activity tab."""

from django.http import HttpResponse

from common.paging import page_of
from sandboxes.access import activity_of, find_sandbox
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    page = page_of(activity_of(found), request.GET.get("cursor"), 50)
    return render_page(
        request, "sandboxes/activity/activity.html", {"sandbox": found, "tab": "activity", "page": page}
    )
