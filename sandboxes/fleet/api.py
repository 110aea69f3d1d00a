"""The route by which a machine becomes a host."""

from django.http import HttpRequest
from ninja import Router

from common.rate_limits import limit_rate
from hypervisor.protocol.joining import Signed
from sandboxes.fleet.actions import join_host
from workspaces.web.api import Body

router = Router(tags=["Hosts"])


class JoinRequest(Body, Signed):
    """A request to join, signed with the join token."""


@router.post("/hosts/join", response=Signed, auth=None, summary="Called by `sandglass-server host --join`")
def join(request: HttpRequest, payload: JoinRequest) -> Signed:
    address = request.META.get("REMOTE_ADDR")
    limit_rate(f"joins:{address}", "attempts to join", most=300, seconds=60)
    return join_host(signed=payload, address=address)
