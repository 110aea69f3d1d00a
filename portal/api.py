"""The root of the API."""

from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

import billing.api
import sandboxes.api.access
import sandboxes.api.commands
import sandboxes.api.files
import sandboxes.api.lifecycle
import sandboxes.api.network
import workspaces.api
from portal.errors import answer
from workspaces.refusals import Refusal, describe_errors

api = NinjaAPI(
    title="Sandglass",
    version="1",
    description="Metered Linux sandboxes. Choose a workspace with the `Sandglass-Workspace` header.",
    auth=workspaces.api.TokenAuth(),
    docs_url=None,
    urls_namespace="api",
)
api.add_router("", workspaces.api.router)
api.add_router("", sandboxes.api.lifecycle.router)
api.add_router("", sandboxes.api.commands.router)
api.add_router("", sandboxes.api.network.router)
api.add_router("", sandboxes.api.files.router)
api.add_router("", sandboxes.api.access.router)
api.add_router("", billing.api.router)


@api.exception_handler(ValidationError)
def _on_invalid(request: HttpRequest, error: Any) -> HttpResponse:
    return answer(request, Refusal("invalid", describe_errors(error.errors)))


@api.exception_handler(AuthenticationError)
def _on_anonymous(request: HttpRequest, error: Any) -> HttpResponse:
    return answer(request, Refusal("unauthorized", "Send a token as `Authorization: Bearer TOKEN`."))


@api.exception_handler(HttpError)
def _on_unreadable(request: HttpRequest, error: Any) -> HttpResponse:
    return answer(request, Refusal("invalid", f"The body is not valid JSON: {error.__cause__ or error}."))


@api.exception_handler(Exception)
def _on_anything_else(request: HttpRequest, error: Any) -> NoReturn:
    """Leaves it to `ErrorPages`, which pages share."""
    raise error
