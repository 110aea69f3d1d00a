"""Limits the size of a request's body, before a view or the CSRF check parses it."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict

from common.bounded_json import limit_characters
from common.errors import ApiError
from portal.middleware.errors import answer

# Enough for a command's 512 KiB of arguments and variables, even if escaping triples them.
MAX_JSON_BYTES = 2 * 2**20
# Enough for the editor's 1 MiB of text, also when escaped.
MAX_FORM_BYTES = 4 * 2**20

# The methods of one path share the name of the first.
_FILE_ROUTES = {
    ("PUT", "write_chunk"),
    ("PUT", "write_image_chunk"),
    ("PUT", "file_or_folder"),
    ("POST", "send_input"),
    ("POST", "upload_file"),
    ("POST", "upload_image"),
}
_EDITOR_ROUTE = "save_file"
_URL_ENCODED = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"


class BodyLimits:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self._get_response(request)

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        try:
            if request.body:
                _check_body(request)
        except ApiError as error:
            return answer(request, error)
        return None


def carries_a_file(request: HttpRequest) -> bool:
    """Returns whether the body is a file's content, which is passed on unparsed and limited only by the web server."""
    return (request.method, request.resolver_match and request.resolver_match.url_name) in _FILE_ROUTES


def _check_body(request: HttpRequest) -> None:
    if request.resolver_match and request.resolver_match.namespace == "api":
        if not carries_a_file(request):
            _limit_size(request, "JSON body", MAX_JSON_BYTES)
    elif request.content_type in (_URL_ENCODED, _MULTIPART):
        _check_form(request)
    elif not carries_a_file(request):
        raise ApiError("invalid", "A page takes only a form. The API is described at /api/v1/docs.")


def _check_form(request: HttpRequest) -> None:
    _limit_size(request, "form", MAX_FORM_BYTES)
    boundary = (request.content_params or {}).get("boundary", "")
    separator = b"&" if request.content_type == _URL_ENCODED else f"--{boundary}".encode()
    if request.body.count(separator) >= settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
        most = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        raise ApiError("too_large", f"A form may have at most {most:,} fields.")

    request.encoding = "utf-8"
    if request.method == "POST" and request.content_type == _URL_ENCODED:
        form = QueryDict(mutable=True)
        for field in filter(None, request.body.split(b"&")):
            name, _, value = field.partition(b"=")
            form.appendlist(_unescape(name), _unescape(value))
        request.POST = form  # type: ignore[assignment]
    if request.resolver_match and request.resolver_match.url_name != _EDITOR_ROUTE:
        limit_characters(sum(len(value) for _, values in request.POST.lists() for value in values))


def _limit_size(request: HttpRequest, what: str, most: int) -> None:
    if len(request.body) > most:
        raise ApiError("too_large", f"A {what} may be at most {most // 2**20} MiB.")


def _unescape(text: bytes) -> str:
    """Decodes percent escapes as Python escapes, since `urllib` takes about a hundred bytes of memory for each one."""
    escaped = text.replace(b"+", b" ").replace(b"\\", b"\\\\").replace(b"%", b"\\x")
    try:
        return escaped.decode("unicode_escape").encode("latin-1").decode(errors="replace")
    except UnicodeDecodeError:
        raise ApiError(
            "invalid", "The form has a percent sign that begins no escape. Send it as %25."
        ) from None
