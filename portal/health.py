"""`/healthz` answers 200 once a sandbox can be created."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from sandboxes.hosts.placement import open_hosts
from workspaces.refusals import Refusal


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    if not open_hosts().exists():
        raise Refusal("unavailable", "No host is online, or the worker that hears from hosts is not running.")
    return JsonResponse({"status": "ok"})
