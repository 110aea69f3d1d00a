"""The root of the API, and its OpenAPI description."""

import re
from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.module_loading import import_string
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from common.errors import STATUS_OF_CODE, ApiError, describe_errors
from portal.api.strict_routes import BoundedParser, strict_view
from portal.middleware.errors import answer
from workspaces.web.api import TokenAuth

# The subjects that have an `api.py`, in the order of the API's description.
_SUBJECTS = {
    "sandboxes": (
        "create forks updates expiry persistence overview activity commands streams changes terminals "
        "files previews network secrets metrics sharing ssh drives snapshots git setup tasks fleet rules developers "
        "image_jobs registries"
    ),
    "billing": "credit reports documents prices budgets payments",
    "workspaces": "accounts administration ssh_keys tokens login members service_accounts audit webhooks",
}
_ROUTERS = [f"{package}.{name}.api" for package, names in _SUBJECTS.items() for name in names.split()]
_ERROR = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {
        "code": {"type": "string", "enum": sorted(STATUS_OF_CODE)},
        "message": {"type": "string", "description": "What to do next."},
    },
}
_WORKSPACE = {
    "in": "header",
    "name": "Sandglass-Workspace",
    "description": "The workspace to act in. The default is the workspace in which the token was made.",
    "schema": {"type": "string"},
}


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Any) -> str:
        """Builds the id from the method and the path, so that a generated client does not change when code moves."""
        return "_".join([operation.methods[0].lower(), *re.findall(r"(\w+)(?![\w:])", operation.path)])

    def get_openapi_schema(self, **options: Any) -> Any:
        """Adds the error response and the workspace header, which the routes share."""
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Error"] = _ERROR
        error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for operation in (each for path in schema["paths"].values() for each in path.values()):
            operation["responses"]["default"] = {"description": "An error", "content": error}
            if {TokenAuth.__name__: []} in operation.get("security", ()):
                operation["parameters"] = [*operation["parameters"], _WORKSPACE]
        return schema


api = Api(
    title="Sandglass",
    version="1",
    description="Metered Linux sandboxes. Make a token on your Account page, and give it under Authorize.",
    auth=TokenAuth(),
    parser=BoundedParser(),
    docs_url=None,
    urls_namespace="api",
)
# Subjects that have routes at the same path share a router.
for _router in dict.fromkeys([import_string(f"{module}.router") for module in _ROUTERS]):
    for _operation in (each for path in _router.path_operations.values() for each in path.operations):
        # Stripe defines its own events, so the route that receives them is neither described nor checked.
        if _operation.include_in_schema:
            _operation.view_func = strict_view(_operation)
    api.add_router("", _router)


def browse(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")


@api.exception_handler(ValidationError)
def _on_invalid(request: HttpRequest, error: Any) -> HttpResponse:
    return answer(request, ApiError("invalid", describe_errors(error.errors)))


@api.exception_handler(AuthenticationError)
def _on_anonymous(request: HttpRequest, error: Any) -> HttpResponse:
    return answer(request, ApiError("unauthorized", "Send a token as `Authorization: Bearer TOKEN`."))


@api.exception_handler(HttpError)
def _on_unreadable(request: HttpRequest, error: Any) -> NoReturn:
    """Django Ninja wraps whatever the parser raises."""
    raise error.__cause__ or error


@api.exception_handler(Exception)
def _on_anything_else(request: HttpRequest, error: Any) -> NoReturn:
    """Leaves the error to the `ErrorPages` middleware, which handles the pages' errors too."""
    raise error
