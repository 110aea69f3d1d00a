"""Makes it harmless to send a form twice when the form may sign someone in or out.

`workspaces.web.submissions` knows a repeat by its user, but these forms change the user, and many use up a link or a
code. Here a repeat is known by its browser's CSRF cookie. It gets a copy of the first response, and the session that
the first request began. Anyone can send these forms, so the copy is kept in Redis, and only for a minute.
"""

import contextlib
import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import redis
from django.contrib.sessions.backends.db import SessionStore
from django.core.cache import cache
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import rotate_token
from django.template.response import SimpleTemplateResponse

from common.encryption import decrypt, encrypt
from common.errors import ApiError
from workspaces.web.pages import View
from workspaces.web.submissions import submission_key, submission_secret

logger = logging.getLogger(__name__)

KEEP_SECONDS = 60
_POLL_SECONDS = 0.1
_IN_PROGRESS = "in progress"


def once_per_browser(view: View) -> View:
    @functools.wraps(view)
    def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        browser = request.META.get("CSRF_COOKIE")
        if not (browser and (digest := submission_key(request, browser))):
            return view(request, **arguments)

        name = f"submission:{digest}"
        try:
            earlier = _claim_or_wait(name)
        except redis.RedisError as error:
            logger.warning("A form was not checked for being a repeat: %s", error)
            return view(request, **arguments)

        if earlier:
            return _repeat(request, decrypt(earlier, also_under=submission_secret(request)))
        return _respond_first(request, name, lambda: view(request, **arguments))

    return guarded


def _claim_or_wait(name: str) -> str | None:
    """None if this request is the one to do the work, and otherwise the stored response of the one that did."""
    deadline = time.monotonic() + KEEP_SECONDS / 2
    while time.monotonic() < deadline:
        if cache.add(name, _IN_PROGRESS, KEEP_SECONDS):
            return None
        if (stored := cache.get(name, _IN_PROGRESS)) != _IN_PROGRESS:
            return str(stored)
        connection.close()
        time.sleep(_POLL_SECONDS)
    raise ApiError("conflict", "This was sent already, and Sandglass is still working on it.")


def _respond_first(request: HttpRequest, name: str, view: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    try:
        response = view()
        if isinstance(response, SimpleTemplateResponse):
            response.render()
    except BaseException:
        _finish(name, None)
        raise

    if not isinstance(response, HttpResponse) or response.status_code >= 400:
        _finish(name, None)
        return response

    # The session middleware would save the session only after a waiting repeat had read it.
    if request.session.modified and not request.session.is_empty():
        request.session.save()
    copy = {"content": response.text, "status": response.status_code, "headers": dict(response.headers)}
    stored = {"response": copy, "session": request.session.session_key}
    _finish(name, encrypt(stored, also_under=submission_secret(request)))
    return response


def _finish(name: str, stored: str | None) -> None:
    """The work is done by now, so a failure of Redis must not replace its response with an error."""
    with contextlib.suppress(redis.RedisError):
        if stored:
            cache.set(name, stored, KEEP_SECONDS)
        else:
            cache.delete(name)


def _repeat(request: HttpRequest, stored: dict[str, Any]) -> HttpResponse:
    if stored["session"] and stored["session"] != request.session.session_key:
        # A session that has ended since then is empty, so a repeat cannot bring it back.
        request.session = SessionStore(stored["session"])
        request.session.modified = bool(request.session.keys())
        rotate_token(request)
    return HttpResponse(**stored["response"])
