"""The home page, and the pages for sign-in links, invitations and signing up."""

import functools
import logging
from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from common.errors import ApiError
from workspaces.auth.roles import Ability
from workspaces.login.forms import NewAccountForm, SignUpForm
from workspaces.login.links import find_sign_in_link, redeem_sign_in_link
from workspaces.login.repeats import once_per_browser
from workspaces.members import invitations
from workspaces.models import Invitation, User
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, View, go_to, render_page, signed_in, workspace_page

logger = logging.getLogger(__name__)


@signed_in
def home(request: PageRequest) -> Any:
    return workspace_home(request) if request.user.memberships.exists() else redirect("new_workspace")


@workspace_page
def workspace_home(request: PageRequest) -> HttpResponse:
    page = "sandboxes" if request.actor.can(Ability.SEE_SANDBOXES) else "billing"
    return redirect(page, request.actor.workspace.name)


@never_cache
@once_per_browser
def sign_in_by_link(request: PageRequest, secret: str) -> HttpResponse:
    """Opening the link does not use it up, since chat programs follow links. Only sending the form does."""
    link = find_sign_in_link(secret)
    if request.method != "POST":
        return render(request, "workspaces/login/sign_in_link.html", {"email": link.user.email})

    user = redeem_sign_in_link(link)
    if not user.has_usable_password():
        messages.info(request, "A sign-in link works only once. Set a password under Account for next time.")
    return _sign_in(request, user, "/")


def through_provider(view: View) -> View:
    """Explains that the single sign-on provider is not answering, which allauth would treat as a server error."""

    @functools.wraps(view)
    def guarded(request: PageRequest, **arguments: Any) -> Any:
        try:
            return view(request, **arguments)
        except OSError as error:
            logger.error("The single sign-on provider failed: %s", error)
            message = (
                f"Signing in did not finish, as {settings.OIDC_NAME} is not answering. Try again shortly."
            )
            raise ApiError("unavailable", message) from None

    return guarded


@never_cache
@once_per_browser
def sign_up(request: PageRequest) -> HttpResponse:
    if not (settings.OPEN_SIGN_UP and settings.SENDS_EMAIL):
        raise ApiError("forbidden", "Signing up is closed. Ask an owner or admin to invite you.")
    if request.method != "POST":
        return render(request, "workspaces/login/sign_up.html", {"form": SignUpForm()})

    email = submitted(request, SignUpForm).cleaned_data["email"]
    invitations.sign_up(email=email, address=request.META.get("REMOTE_ADDR"))
    return render_page(request, "workspaces/login/sign_up.html", {"sent_to": email}, partials=("step",))


@never_cache
@once_per_browser
def invitation(request: PageRequest, secret: str) -> HttpResponse:
    """Opening the link does not use it up, since mail scanners follow links. Only sending the form does."""
    found = invitations.find_invitation(secret)
    if request.method == "POST":
        return _accept(request, found)

    context = {
        "invitation": found,
        "has_account": User.objects.filter(email=found.email).exists(),
        "form": NewAccountForm(),
    }
    return render(request, "workspaces/login/invitation.html", context)


def _accept(request: PageRequest, found: Invitation) -> HttpResponse:
    address = request.META.get("REMOTE_ADDR")
    destination = f"/w/{found.workspace}/" if found.workspace else "/"
    if request.user.is_authenticated:
        invitations.accept_invitation(found, user=request.user, address=address)
        return go_to(request, destination)

    password = submitted(request, NewAccountForm).cleaned_data["password"]
    user = invitations.accept_as_newcomer(found, password=password, address=address)
    return _sign_in(request, user, destination)


def _sign_in(request: PageRequest, user: User, destination: str) -> HttpResponse:
    """Redirects to the destination or, if the user has a second factor, to the page that asks for a code."""
    record_authentication(request, user, "link")
    return go_to(request, perform_login(request, user, redirect_url=destination).url)
