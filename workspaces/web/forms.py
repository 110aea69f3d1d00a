"""Reads what a page sends. No view looks at `request.POST` or `request.GET` itself."""

from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from common.errors import ApiError, refuse_unknown
from common.forms.base import Form
from common.forms.fields import PathParameter
from workspaces.web.api import raw_query_value

F = TypeVar("F", bound=Form)


class InvalidForm(ApiError):
    """Its errors are in the form already."""

    def __init__(self) -> None:
        super().__init__("invalid", "The form has errors.")


def submitted(request: HttpRequest, kind: type[F], **options: Any) -> F:
    """Returns the posted form if it is valid. Check the person's role first.

    From here on, an `ApiError` that leaves the view is shown in this form, beside the field that it names.
    """
    form = request.submitted_form = kind(request.POST, **options)  # type: ignore[attr-defined]
    if not form.is_valid():
        raise InvalidForm
    return form


def drafted(request: HttpRequest, kind: type[F], **options: Any) -> F:
    """A form that is still being filled in, sent for a preview. Its `cleaned_data` has the fields that are valid."""
    form = kind(request.POST, **options)
    form.is_valid()
    return form


def queried(request: HttpRequest, kind: type[F], **options: Any) -> F:
    """The form of a page's filters, filled from its address. The view shows its errors, if it has any."""
    query = request.GET.copy()
    for name, field in kind.base_fields.items():
        if isinstance(field, PathParameter):
            query[name] = raw_query_value(request, name)

    form = kind(query, **options)
    refuse_unknown(request.GET, [*form.fields, "cursor"], "parameter")
    form.is_valid()
    return form


def valid_query(request: HttpRequest, kind: type[F], **options: Any) -> F:
    """For parameters that only links set, so that a wrong one has no field to be shown at."""
    require_valid(form := queried(request, kind, **options))
    return form


def require_valid(form: Form, *names: str) -> None:
    """Raises the form's first error, or the first in one of these fields."""
    for name, label, messages in _errors_of(form):
        if name in names or not names:
            raise ApiError("invalid", f"`{name}`: {messages[0]}" if label else messages[0])


def query_values(request: HttpRequest, kind: type[Form], **options: Any) -> dict[str, Any]:
    return valid_query(request, kind, **options).cleaned_data


def error_response(request: HttpRequest, error: ApiError) -> HttpResponse | None:
    """None if the request had not got as far as a form."""
    form: Form | None = getattr(request, "submitted_form", None)
    if form is None:
        return None
    if not isinstance(error, InvalidForm):
        form.add_api_error(error)

    template = "forms/errors.html" if request.headers.get("HX-Request") else "forms/page.html"
    response = render(request, template, {"form": form, "errors": _errors_of(form)}, status=error.status)
    for name, value in error.headers.items():
        response[name] = value
    add_never_cache_headers(response)
    return response


def _errors_of(form: Form) -> list[tuple[str, str, list[str]]]:
    return [
        (name, str(form[name].label) if name in form.fields else "", [str(each) for each in errors])
        for name, errors in form.errors.items()
    ]
