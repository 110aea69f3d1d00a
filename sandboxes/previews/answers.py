"""What a preview answers by itself: redirects around a sign-in, and pages that say why the app cannot be shown."""

import json
import secrets
from http import HTTPStatus
from typing import Any, NamedTuple

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from common.errors import ApiError
from hypervisor.protocol.http_relay import Headers
from sandboxes.models import State
from sandboxes.previews import sign_in
from sandboxes.previews.guest import PortClosed
from sandboxes.previews.messages import NONCE_COOKIE, PASS_COOKIE, PreviewRequest, set_cookie
from sandboxes.previews.visits import NotAdmitted, Visit

NONCE_SECONDS = 3600

_ALWAYS = [(b"Cache-Control", b"no-store"), (b"Referrer-Policy", b"no-referrer")]
_TITLES = {
    "unauthorized": "This preview cannot be opened",
    "forbidden": "This preview cannot be opened",
    "not_found": "No preview",
    "rate_limited": "Too many requests",
}


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: Headers


def finish_sign_in(request: PreviewRequest) -> Answer:
    code = request.target.decode().partition("?")[2]
    if redeemed := sign_in.redeem(request.address, code, request.cookie(NONCE_COOKIE)):
        return _redirect(request.origin + redeemed[1], set_cookie(PASS_COOKIE, redeemed[0]))
    cause = "The sign-in took too long, began in another browser, or lacks the cookies that it needs."
    return _page(request, ApiError("unauthorized", cause), retry="/")


def keep_link(request: PreviewRequest) -> Answer:
    """Moves a link's secret into a cookie, so that it is not in the address bar, where the app could read it."""
    return _redirect(request.origin + request.target.decode(), set_cookie(PASS_COOKIE, request.link_in_query))


def not_running(request: PreviewRequest, visit: Visit) -> Answer:
    sandbox = visit.sandbox
    done = "resumed" if sandbox.wanted == State.PAUSED else "started"
    if sandbox.state == State.STARTING:
        cause = "This preview's sandbox is starting. Try again in a moment."
    elif visit.grant:
        cause = f"This preview's sandbox is {sandbox.state}. Ask whoever sent you here to have it {done}."
    else:
        cause = f"This preview returns once the sandbox {sandbox} is {done}. {sandbox.reason}"
    error = ApiError("not_running", cause)
    return _page(request, error, visit, status=503, title=f"The sandbox is {sandbox.state}")


def for_error(request: PreviewRequest, error: ApiError, visit: Visit | None) -> Answer:
    if isinstance(error, NotAdmitted) and (request.is_navigation or request.wants_html):
        nonce = request.cookie(NONCE_COOKIE)
        nonce = nonce if nonce.isascii() and nonce.isalnum() else secrets.token_hex(24)
        cookie = set_cookie(NONCE_COOKIE, nonce, seconds=NONCE_SECONDS)
        path = request.target.decode() if request.raw.method == b"GET" else "/"
        portal = sign_in.portal_url(request.address, nonce, path)
        if request.is_navigation and not error.has_dead_link:
            return _redirect(portal, cookie)
        title = "This link no longer works" if error.has_dead_link else _TITLES[error.code]
        answer = _page(request, error, title=title, sign_in=portal)
        return answer._replace(headers=[*answer.headers, cookie])

    if isinstance(error, PortClosed):
        advice = "Its server may still be starting, or may have stopped."
        closed = ApiError(error.code, f"{error.cause} {advice}")
        return _page(request, closed, visit, status=502, title=f"Port {request.address.port} is closed")
    if visit is None or error.code == "rate_limited":
        return _page(request, error)
    if visit.grant and error.code != "guest_error":
        # A stranger is not told about the workspace's credit or limits.
        error = ApiError(
            "unavailable", "The preview's sandbox cannot be reached just now. Try again in a moment."
        )
    return _page(request, error, visit, status=502 if error.code == "guest_error" else 503)


def _redirect(url: str, cookie: tuple[bytes, bytes]) -> Answer:
    return Answer(HTTPStatus.FOUND, b"", [(b"Location", url.encode()), cookie, *_ALWAYS])


def _page(
    request: PreviewRequest, error: ApiError, visit: Visit | None = None, *, status: int = 0, **context: Any
) -> Answer:
    """`Sandglass-Error` tells a program that the answer is not the app's."""
    headers = [(name.encode(), value.encode()) for name, value in error.headers.items()]
    headers += [(b"Sandglass-Error", error.code.encode()), *_ALWAYS]
    if not request.wants_html:
        body = json.dumps(error.as_json())
        return Answer(
            status or error.status, body.encode(), [(b"Content-Type", b"application/json"), *headers]
        )

    portal = settings.PUBLIC_URL
    if visit and not visit.grant:
        context["ports_page"] = portal + reverse("ports", args=[visit.actor.workspace.name, visit.sandbox.id])
    defaults = {
        "title": _TITLES.get(error.code, "The preview is not answering"),
        "retry": visit and request.origin + request.target.decode(),
    }
    body = render_to_string(
        "sandboxes/previews/problem.html", {"error": error, "portal": portal, **defaults, **context}
    )
    policy = (
        f"default-src 'none'; style-src {portal}; font-src {portal}; img-src {portal}; frame-ancestors 'self'"
    )
    headers += [(b"Content-Type", b"text/html; charset=utf-8"), (b"Content-Security-Policy", policy.encode())]
    return Answer(status or error.status, body.encode(), headers)
