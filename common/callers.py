"""Who has made the current request, and whether they are still waiting for the response."""

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from ipaddress import ip_address
from typing import Any

from django.conf import settings

from common.errors import ApiError

Application = Callable[[Any, Any, Any], Awaitable[None]]

_DISCONNECTED: ContextVar[threading.Event | None] = ContextVar("disconnected", default=None)


def detect_disconnects(application: Application) -> Application:
    """Watches API requests only. A person who leaves a page has seen no failure, and expects the change to happen."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        disconnected = threading.Event()
        _DISCONNECTED.set(disconnected if scope["path"].startswith("/api/") else None)

        async def watch() -> Any:
            message = await receive()
            if message["type"] == "http.disconnect":
                disconnected.set()
            return message

        await application(scope, watch, send)

    return serve


def require_caller() -> None:
    """Fails the request if its caller has disconnected.

    A program that timed out or was interrupted assumes a failure.
    """
    if (disconnected := _DISCONNECTED.get()) and disconnected.is_set():
        raise ApiError("unavailable", "The connection closed before the answer. Repeat the request.")


def caller_of(peer: str, forwarded_for: str) -> str:
    """Returns the nearest hop that is not a trusted proxy. The caller could have forged any hop beyond that one."""
    caller = ip_address(peer)
    for hop in reversed(forwarded_for.split(",")):
        if not any(caller in network for network in settings.TRUSTED_PROXIES):
            break
        try:
            caller = ip_address(hop.strip().partition("%")[0])
        except ValueError:
            break
    return str(caller)
