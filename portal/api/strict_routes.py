"""Makes each API route reject unknown parameters and fields, so that a misspelt filter never returns too much."""

import functools
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from ninja.operation import Operation
from ninja.parser import Parser

from common.bounded_json import parse_json
from common.errors import ApiError, refuse_unknown
from portal.middleware.bodies import carries_a_file


class BoundedParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return _parse_body(request)


def strict_view(operation: Operation) -> Callable[..., Any]:
    """Wraps the operation's view in the checks that Django Ninja lacks.

    `Body` checks the fields of a route with a body.
    """
    view = operation.view_func
    models: dict[Any, Any] = {model.__ninja_param_source__: model for model in operation.models}
    parameters = list(models["query"].__ninja_flatten_map__) if "query" in models else []
    lists = getattr(models.get("query"), "__ninja_collection_fields__", ())

    @functools.wraps(view)
    def checked(request: HttpRequest, **arguments: Any) -> Any:
        refuse_unknown(request.GET, parameters, "parameter")
        for name, values in request.GET.lists():
            if len(values) > 1 and name not in lists:
                raise ApiError("invalid", f"The parameter {name!r} is given twice. Give it one value.")

        if request.body and "body" not in models and not carries_a_file(request):
            body = _parse_body(request)
            if not isinstance(body, dict | None):
                raise ApiError("invalid", "This route takes no body.")
            refuse_unknown(body or (), (), "field")
        return view(request, **arguments)

    return checked


def _parse_body(request: HttpRequest) -> Any:
    try:
        return parse_json(request.body.decode("utf-8-sig"))
    except ValueError as error:
        raise ApiError("invalid", f"The body is not valid JSON: {error}.") from None
