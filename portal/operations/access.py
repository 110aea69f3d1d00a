"""Only operators get in. Being one gives no role in any workspace."""

import functools
from typing import Any

from django.http import HttpResponseBase

from common.errors import ApiError
from workspaces.auth.actors import Operator
from workspaces.web.pages import PageRequest, View, signed_in


class OperatorRequest(PageRequest):
    operator: Operator


def operator_page(view: View) -> View:
    @signed_in
    @functools.wraps(view)
    def guarded(request: OperatorRequest, **arguments: Any) -> HttpResponseBase:
        if not request.user.is_staff:
            raise ApiError("forbidden", "Only an operator of this installation may see or change this.")
        request.operator = Operator(request.user.email, request.META.get("REMOTE_ADDR"))
        return view(request, **arguments)

    return guarded
