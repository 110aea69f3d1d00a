"""Gives each request an id, logs it, and records its duration in the metrics."""

import logging
import re
import time
import uuid
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from prometheus_client import Histogram

from hypervisor.protocol.logs import REQUEST_ID

logger = logging.getLogger(__name__)

DURATIONS = Histogram("sandglass_request_seconds", "Time to the answer's first byte.", ["route", "status"])

_GIVEN_ID = re.compile(r"[A-Za-z0-9-]{8,64}")
_UNLOGGED = ("healthz", "readyz", "metrics")


class RequestLog:
    """Logs the route's pattern and never the path, since a path can hold a link's secret."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        given, began = request.headers.get("X-Request-ID", ""), time.monotonic()
        REQUEST_ID.set(given if _GIVEN_ID.fullmatch(given) else uuid.uuid4().hex)
        response = self._get_response(request)
        response["X-Request-ID"] = REQUEST_ID.get()

        route, seconds = (
            request.resolver_match.route if request.resolver_match else "",
            time.monotonic() - began,
        )
        DURATIONS.labels(route, f"{response.status_code // 100}xx").observe(seconds)
        if route not in _UNLOGGED:
            actor = getattr(request, "auth", None) or getattr(request, "actor", None)
            fields = {
                "status": response.status_code,
                "milliseconds": round(seconds * 1000),
                "address": request.META.get("REMOTE_ADDR", ""),
                "workspace": str(getattr(actor, "workspace", "")),
            }
            logger.info("%s /%s", request.method, route, extra={"fields": fields})
        return response
