"""Behind a reverse proxy, finds the caller's own address, for the audit log and the rate limits."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings

from common.callers import caller_of

Application = Callable[[Any, Any, Any], Awaitable[None]]


def behind_proxies(application: Application) -> Application:
    async def with_caller(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if settings.TRUSTED_PROXIES and scope.get("client"):
            forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
            scope = {**scope, "client": (caller_of(scope["client"][0], forwarded.decode("latin-1")), 0)}
        await application(scope, receive, send)

    return with_caller
