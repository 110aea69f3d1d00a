"""Whether the program that made the current request is still waiting for the answer."""

import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from common.errors import ApiError

Application = Callable[[Any, Any, Any], Awaitable[None]]

_HUNG_UP: ContextVar[threading.Event | None] = ContextVar("hung_up", default=None)


def detect_disconnects(application: Application) -> Application:
    """Only for the API. A person who leaves a page has been told of no failure, and expects the change."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        hung_up = threading.Event()
        _HUNG_UP.set(hung_up if scope["path"].startswith("/api/") else None)

        async def watch() -> Any:
            message = await receive()
            if message["type"] == "http.disconnect":
                hung_up.set()
            return message

        await application(scope, watch, send)

    return serve


def require_caller() -> None:
    """A program that timed out or was interrupted takes its request to have failed, so the request has to fail."""
    if (hung_up := _HUNG_UP.get()) and hung_up.is_set():
        raise ApiError("unavailable", "The connection closed before the answer. Repeat the request.")
