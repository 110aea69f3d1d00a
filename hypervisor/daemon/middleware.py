"""The middleware of the host API, which checks the secret and the version, and turns errors into JSON."""

import logging
from collections.abc import Awaitable, Callable

from aiohttp import web

from hypervisor.daemon.membership import Membership
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import REQUEST_ID
from hypervisor.protocol.messages import VERSION, VERSION_HEADER

logger = logging.getLogger(__name__)

MEMBERSHIP = web.AppKey("membership", Membership)


@web.middleware
async def check_request(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    REQUEST_ID.set(request.headers.get("X-Request-ID", "")[:64])
    try:
        _check(request)
        return await handler(request)
    except HostError as error:
        return web.json_response({"code": error.code, "message": error.message}, status=409)
    except OSError as error:
        logger.error("%s %s failed: %s", request.method, request.path, error)
        return web.json_response(
            {"code": "host_error", "message": f"The host failed: {error.strerror}."}, status=409
        )


def is_admitted(request: web.Request) -> bool:
    """Only TLS requests need the secret, as the Unix socket's owner and mode protect it."""
    secret = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return not request.secure or request.app[MEMBERSHIP].admits(secret)


def _check(request: web.Request) -> None:
    if not is_admitted(request):
        raise HostError("The host does not accept that secret. Join it again with a new token.")

    if (theirs := request.headers.get(VERSION_HEADER, "none")[:10]) != str(VERSION):
        raise HostError(
            f"The host speaks version {VERSION} of the host API, and the portal {theirs}. Upgrade the older one."
        )
