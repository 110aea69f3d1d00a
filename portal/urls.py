"""Every route."""

from typing import Any

from django.urls import include, path, re_path

from portal.api import api, browse
from portal.web import client_package, errors, health
from sandboxes.api.stream import CommandSocket
from workspaces.connections.sockets import NoSuchSocket, NudgeSocket

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("metrics", health.metrics, name="prometheus"),
    path(f"{client_package.NAME}.tar.gz", client_package.download, name="client_package"),
    path("api/v1/docs", browse, name="api_docs"),
    path("api/v1/", api.urls),
    path("operations/", include("portal.operations.urls")),
    path("", include("workspaces.pages.urls")),
    path("w/<slug:workspace>/", include("sandboxes.pages.urls")),
    path("w/<slug:workspace>/", include("billing.pages.urls")),
]

socket_patterns: list[Any] = [
    path("api/v1/stream", CommandSocket.as_asgi()),
    path("api/v1/changes", NudgeSocket.as_asgi()),
    re_path("", NoSuchSocket.as_asgi()),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler429 = errors.too_many_attempts
handler500 = errors.server_error
