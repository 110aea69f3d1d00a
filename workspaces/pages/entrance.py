"""The ways in."""

from allauth.account.internal.flows.login import record_authentication
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from workspaces.credentials import redeem_sign_in_link
from workspaces.pages.frame import PageRequest, workspace_page
from workspaces.roles import Ability


@workspace_page
def home(request: PageRequest) -> HttpResponse:
    page = "sandboxes" if request.actor.can(Ability.USE_SANDBOXES) else "billing"
    return redirect(page, request.actor.workspace.name)


@require_GET
@never_cache
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    user = redeem_sign_in_link(secret)
    login(request, user)
    record_authentication(request, user, "link")
    return redirect("home")
