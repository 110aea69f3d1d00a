"""Behind a reverse proxy, finds the caller's own address, for the audit log and the rate limits."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from typing import Any

from django.conf import settings

Application = Callable[[Any, Any, Any], Awaitable[None]]


def behind_proxies(application: Application) -> Application:
    async def with_caller(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if settings.TRUSTED_PROXIES and scope.get("client"):
            forwarded = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
            scope = {**scope, "client": (caller_of(scope["client"][0], forwarded.decode("latin-1")), 0)}
        await application(scope, receive, send)

    return with_caller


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
