"""Every route."""

from typing import Any

from django.urls import include, path, re_path

from portal import client_package, monitoring
from portal.api.root import api, browse
from portal.middleware import errors
from sandboxes.previews import views as previews
from sandboxes.setup import views as git_profile
from sandboxes.streams.sockets import StreamSocket
from workspaces.web.sockets import ChangeSocket, NoSuchSocket

urlpatterns = [
    path("healthz", monitoring.healthz, name="healthz"),
    path("readyz", monitoring.readyz, name="readyz"),
    path("metrics", monitoring.metrics, name="prometheus"),
    path(f"{client_package.NAME}.tar.gz", client_package.download, name="client_package"),
    path("api/v1/docs", browse, name="api_docs"),
    path("api/v1/", api.urls),
    path("operations/", include("portal.operations.urls")),
    path("account/git/", git_profile.show, name="git_profile"),
    path("previews/check", previews.check_name, name="check_preview_name"),
    path("previews/<uuid:sandbox>/<int:port>/", previews.sign_in, name="preview_sign_in"),
    path("", include("workspaces.urls")),
    path("w/<slug:workspace>/", include("sandboxes.urls")),
    path("w/<slug:workspace>/", include("billing.urls")),
]

socket_patterns: list[Any] = [
    path("api/v1/stream", StreamSocket.as_asgi()),
    path("api/v1/changes", ChangeSocket.as_asgi()),
    re_path("", NoSuchSocket.as_asgi()),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler429 = errors.too_many_attempts
handler500 = errors.server_error
