"""The route that tells a client where the SSH gateway is."""

from urllib.parse import urlsplit

from django.conf import settings
from ninja import Router
from pydantic import BaseModel

from sandboxes.ssh.identity import public_key
from workspaces.web.api import ApiRequest

router = Router(tags=["Access"])


class Gateway(BaseModel):
    host: str
    port: int
    host_key: str
    workspace: str


@router.get("/ssh", response=Gateway, summary="Show the SSH gateway's address and host key")
def show_gateway(request: ApiRequest) -> Gateway:
    host = urlsplit(settings.PUBLIC_URL).hostname or ""
    return Gateway(
        host=host, port=settings.SSH_PORT, host_key=public_key(), workspace=request.auth.workspace.name
    )
