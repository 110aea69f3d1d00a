"""The Account page's CLI tab, and the page that approves the CLI's login."""

from typing import Any

from django.http import HttpResponse

from common.errors import ApiError
from workspaces.login import cli_logins
from workspaces.web.pages import PageRequest, render_page, signed_in, workspace_page


@signed_in
def show(request: PageRequest) -> HttpResponse:
    return render_page(request, "workspaces/login/cli.html", {"tab": "cli"})


@workspace_page
def approve_login(request: PageRequest) -> HttpResponse:
    """The code is typed and never part of a link, which would make it one click to approve a stranger's."""
    context: dict[str, Any] = {"code": request.POST.get("code", "")}
    if request.method == "POST":
        try:
            context["login"] = login = cli_logins.find_login(request.actor, context["code"])
            if answer := request.POST.get("answer"):
                cli_logins.answer_login(actor=request.actor, login=login, approved=answer == "approve")
                context["answer"] = answer
        except ApiError as error:
            return render_page(
                request, "workspaces/login/approve_login.html", {"error": error, "code": context["code"]}
            )
    return render_page(request, "workspaces/login/approve_login.html", context)
