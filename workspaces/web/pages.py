"""What every page has in common: who is looking, the navigation, and answers that suit htmx."""

import functools
from collections.abc import Callable
from typing import Any

from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from common.errors import ApiError
from common.paging import Page, Row, page_of
from workspaces.auth.actors import AccountActor, Actor, find_actor
from workspaces.auth.roles import Ability
from workspaces.auth.sign_in_rules import SignInRuleError, proofs_of_session
from workspaces.models import User
from workspaces.web.submissions import respond_once

View = Callable[..., HttpResponseBase]

PAGE_ROWS = 50

_SIGNED_OUT = (
    "You are signed out. To keep what you have typed, sign in again in another tab, and then retry here."
)


class PageRequest(HttpRequest):
    user: User
    actor: Actor
    htmx: HtmxDetails


def signed_in(view: View) -> View:
    @functools.wraps(view)
    def guarded(request: Any, **arguments: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            if request.htmx:
                raise ApiError("unauthorized", _SIGNED_OUT)
            return redirect_to_login(request.get_full_path())

        with timezone.override(request.user.time_zone):
            response = respond_once(request, lambda: view(request, **arguments))
        add_never_cache_headers(response)
        return response

    return guarded


def workspace_page(view: View) -> View:
    @signed_in
    @functools.wraps(view)
    def with_actor(request: PageRequest, workspace: str | None = None, **arguments: Any) -> HttpResponseBase:
        try:
            enter_workspace(request, workspace)
        except SignInRuleError as error:
            if request.method != "GET":
                raise
            context = {
                "error": error,
                "guarded": error.workspace,
                "has_second_factor": is_mfa_enabled(request.user),
            }
            return render(request, "workspaces/login/sign_in_rule.html", context, status=error.status)
        return view(request, **arguments)

    return with_actor


def enter_workspace(request: PageRequest, name: str | None = None) -> None:
    """Sets `request.actor`, in the workspace of that name, or else in the one visited last."""
    request.actor = _actor_in(request, name) if name else last_actor(request)
    if not request.htmx and request.session.get("workspace") != request.actor.workspace.name:
        request.session["workspace"] = request.actor.workspace.name


def last_actor(request: PageRequest) -> Actor:
    try:
        return _actor_in(request, request.session.get("workspace"))
    except ApiError:
        return _actor_in(request, None)


def render_page(
    request: PageRequest, template: str, context: dict[str, Any], *, partials: tuple[str, ...] = ()
) -> HttpResponse:
    """When htmx asks for an element that has a partial of the same name, that alone is rendered."""
    if request.htmx and request.htmx.target in partials:
        template = f"{template}#{request.htmx.target}"
    return render(request, template, context)


def paged(
    request: HttpRequest, rows: QuerySet[Row], limit: int = PAGE_ROWS, *, by: str = "created_at"
) -> Page[Row]:
    """The page of these rows that the address asks for. templates/parts/pager.html links to the others."""
    return page_of(rows, cursor_of(request), limit, by=by)


def cursor_of(request: HttpRequest) -> str | None:
    return request.GET.get("cursor")


def is_refresh(request: PageRequest) -> bool:
    """A page's own refresh, which leaves alone whatever is marked `data-keep`, so that need not be worked out."""
    return bool(request.htmx) and request.htmx.target == "live"


def go_to(request: PageRequest, name: str, *arguments: Any) -> HttpResponse:
    response = redirect(name, *arguments)
    return HttpResponseClientRedirect(response.url) if request.htmx else response


def stay(request: PageRequest, name: str, *arguments: Any) -> HttpResponse:
    """After an action: the page shows its messages and refreshes itself.

    Without htmx, it goes to that URL.
    """
    if not request.htmx:
        return redirect(name, *arguments)

    response = render(request, "parts/toasts.html", {"out_of_band": True})
    response["HX-Trigger"] = "changed"
    return response


def navigation(request: Any) -> dict[str, Any]:
    actor = getattr(request, "actor", None)
    if actor is None and getattr(request, "user", None) and request.user.is_authenticated:
        try:
            actor = last_actor(request)
        except ApiError:
            actor = None
    installation = {
        "csrf_cookie": settings.CSRF_COOKIE_NAME,
        "public_url": settings.PUBLIC_URL,
        "sends_email": settings.SENDS_EMAIL,
        "open_sign_up": settings.OPEN_SIGN_UP and settings.SENDS_EMAIL,
        "single_sign_on": settings.OIDC_NAME if settings.OIDC_URL else None,
    }
    if actor is None:
        return installation

    return {
        **installation,
        "actor": actor,
        "workspace": actor.workspace,
        "can": {ability.name.lower(): actor.can(ability) for ability in Ability},
        "memberships": actor.user.memberships.select_related("workspace").order_by("workspace__name"),
    }


def _actor_in(request: PageRequest, workspace: str | None) -> Actor:
    account = account_actor(request)
    return find_actor(request.user, workspace, address=account.address, proofs=account.proofs)


def account_actor(request: PageRequest) -> AccountActor:
    proofs = proofs_of_session(request, request.user)
    return AccountActor(request.user, address=request.META.get("REMOTE_ADDR"), proofs=proofs)
