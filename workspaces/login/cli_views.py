"""The Account page's CLI tab, and the page that approves the CLI's login."""

from typing import Any

from django.http import HttpResponse

from workspaces.login import cli_logins
from workspaces.login.forms import LoginAnswerForm, LoginCodeForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, signed_in, workspace_page


@signed_in
def show(request: PageRequest) -> HttpResponse:
    return render_page(request, "workspaces/login/cli.html", {"tab": "cli"})


@workspace_page
def approve_login(request: PageRequest) -> HttpResponse:
    """The code must be typed. If a link could carry it, one click could approve a stranger's login."""
    context = _next_step(request) if request.method == "POST" else {"form": LoginCodeForm()}
    return render_page(request, "workspaces/login/approve_login.html", context, partials=("step",))


def _next_step(request: PageRequest) -> dict[str, Any]:
    values = submitted(request, LoginCodeForm).cleaned_data
    login = cli_logins.find_login(request.actor, values["code"])
    if answer := values["answer"]:
        cli_logins.answer_login(actor=request.actor, login=login, approved=answer == "approve")
        return {"answer": answer}

    return {
        "login": login,
        "deny": LoginAnswerForm(code=login.code, answer="deny"),
        "approve": LoginAnswerForm(code=login.code, answer="approve"),
    }
