"""The ways in."""

import functools
import logging
from typing import Any

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from common.errors import ApiError
from workspaces.auth.roles import Ability
from workspaces.login.links import find_sign_in_link, redeem_sign_in_link
from workspaces.members import invitations
from workspaces.models import Invitation, User
from workspaces.web.pages import PageRequest, View, signed_in, workspace_page

logger = logging.getLogger(__name__)


@signed_in
def home(request: PageRequest) -> Any:
    return workspace_home(request) if request.user.memberships.exists() else redirect("new_workspace")


@workspace_page
def workspace_home(request: PageRequest) -> HttpResponse:
    page = "sandboxes" if request.actor.can(Ability.SEE_SANDBOXES) else "billing"
    return redirect(page, request.actor.workspace.name)


@never_cache
def sign_in_by_link(request: PageRequest, secret: str) -> HttpResponse:
    """Only a form uses it up, since chat programs follow links. The second factor is still asked for."""
    link = find_sign_in_link(secret)
    if request.method != "POST":
        return render(request, "workspaces/login/sign_in_link.html", {"email": link.user.email})

    user = redeem_sign_in_link(link)
    if not user.has_usable_password():
        messages.info(request, "That link worked once. Set a password under Account, to sign in next time.")
    return _sign_in(request, user, "/")


def through_provider(view: View) -> View:
    """allauth lets it pass as a server error when the provider does not answer."""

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
def sign_up(request: PageRequest) -> HttpResponse:
    if not (settings.OPEN_SIGN_UP and settings.SENDS_EMAIL):
        raise ApiError("forbidden", "Signing up is closed. Ask an owner or admin to invite you.")

    context: dict[str, Any] = {"email": request.POST.get("email", "")}
    if request.method == "POST":
        try:
            invitations.sign_up(email=context["email"], address=request.META.get("REMOTE_ADDR"))
            context["is_sent"] = True
        except ApiError as error:
            if error.code != "invalid":
                raise
            context["error"] = error
    return render(request, "workspaces/login/sign_up.html", context)


@never_cache
def invitation(request: PageRequest, secret: str) -> HttpResponse:
    """Only a form uses it up, since mail scanners follow links."""
    found = invitations.find_invitation(secret)
    context: dict[str, Any] = {
        "invitation": found,
        "has_account": User.objects.filter(email=found.email).exists(),
    }
    if request.method == "POST":
        try:
            return _accept(request, found)
        except ValidationError as error:
            context["error"] = ApiError("invalid", " ".join(error.messages))
    return render(request, "workspaces/login/invitation.html", context)


def _accept(request: PageRequest, found: Invitation) -> HttpResponse:
    address = request.META.get("REMOTE_ADDR")
    destination = f"/w/{found.workspace}/" if found.workspace else "/"
    if request.user.is_authenticated:
        invitations.accept_invitation(found, user=request.user, address=address)
        return redirect(destination)

    validate_password(password := request.POST.get("password", ""))
    return _sign_in(
        request, invitations.accept_as_newcomer(found, password=password, address=address), destination
    )


def _sign_in(request: PageRequest, user: User, destination: str) -> HttpResponse:
    record_authentication(request, user, "link")
    response: HttpResponse = perform_login(request, user, redirect_url=destination)
    return response
