"""Turns whatever went wrong into a page for people, or into `{code, message}` for programs."""

import logging
from collections.abc import Callable

from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from common.errors import ApiError, database_is_down
from workspaces.web.forms import error_response

logger = logging.getLogger(__name__)

_TITLES = {
    403: "Not allowed",
    404: "Not found",
    429: "Too many attempts",
    500: "Something broke",
    503: "Unavailable for the moment",
}


class ErrorPages:
    """Gives a refusal, a failure of the database and a wrong method each its answer."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._get_response(request)
        if response.status_code == 405 and _wants_json(request):
            allowed = ", ".join(sorted(response.get("Allow", "").split(", ")))
            message = f"This route takes {allowed}, not {request.method}."
            response.content = JsonResponse({"code": "invalid", "message": message}).content
            response["Content-Type"] = "application/json"
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, OperationalError):
            logger.error("The database failed: %s", error)
            return _answer_plainly(request, database_is_down())
        return answer(request, error) if isinstance(error, ApiError) else None


def answer(request: HttpRequest, error: ApiError) -> HttpResponse:
    if _wants_json(request):
        return _answer_plainly(request, error)

    if response := error_response(request, error):
        return response

    if request.headers.get("HX-Request") and request.method == "POST":
        page = render_to_string("forms/errors.html", {"errors": [("", "", [error.page_message])]})
    else:
        page = render_to_string("error.html", _context(error), request)
    return HttpResponse(page, status=error.status, headers=error.headers)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        return _answer_plainly(request, ApiError("too_large", "The request is too large."))

    message = "The request is malformed."
    if isinstance(exception, DisallowedHost):
        message = (
            "Sandglass does not know itself by this name. The operator can set it as SANDGLASS_PUBLIC_URL."
        )
    return _answer_plainly(request, ApiError("invalid", message))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return answer(request, ApiError("forbidden", "You may not do that."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    advice = "The API is described at /api/v1/docs." if _wants_json(request) else "Check the link."
    return answer(request, ApiError("not_found", f"There is nothing at this address. {advice}"))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "This form is out of date, or came from another site. Reload the page and try again."
    return answer(request, ApiError("forbidden", message))


def too_many_attempts(request: HttpRequest) -> HttpResponse:
    """django-allauth counts these by the minute."""
    return answer(
        request, ApiError("rate_limited", "That is too many attempts. Try again in a minute.", retry_after=60)
    )


def server_error(request: HttpRequest) -> HttpResponse:
    message = "Sandglass failed, and its log says why. Try again, and tell the operator if it happens again."
    return _answer_plainly(request, ApiError("internal", message))


def _answer_plainly(request: HttpRequest, error: ApiError) -> HttpResponse:
    """Needs neither the database nor a session."""
    if _wants_json(request):
        return JsonResponse(error.as_json(), status=error.status, headers=error.headers)
    return HttpResponse(render_to_string("error.html", _context(error)), status=error.status)


def _wants_json(request: HttpRequest) -> bool:
    return (
        request.path.startswith(("/api/", "/healthz", "/readyz", "/metrics"))
        or request.headers.get("Accept") == "application/json"
    )


def _context(error: ApiError) -> dict[str, object]:
    return {"error": error, "title": _TITLES.get(error.status, "That did not work")}
