"""Endpoints for monitoring: whether this portal is ready, whether a sandbox can be created, and Prometheus metrics."""

import hmac
from collections.abc import Iterator

import redis
from django.conf import settings
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from common.encryption import lasting_keys
from common.errors import ApiError
from common.shared_redis import shared_redis
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.hosts.placement import capacities_of, open_hosts
from sandboxes.models import GONE, Host, Sandbox, State
from sandboxes.tasks.models import Task


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    if not open_hosts().exists():
        raise ApiError("unavailable", "No host is online, or the worker that polls hosts is not running.")
    return JsonResponse({"status": "ok"})


@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    # This call needs the database, and fails on a portal whose secret key has been replaced.
    lasting_keys()
    try:
        shared_redis().ping()
    except redis.RedisError:
        raise ApiError("unavailable", "Redis is not answering.") from None
    return JsonResponse({"status": "ok"})


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    given, wanted = request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    if not (settings.METRICS_TOKEN and hmac.compare_digest(given.encode(errors="replace"), wanted.encode())):
        raise ApiError(
            "unauthorized", "Send the value of SANDGLASS_METRICS_TOKEN as `Authorization: Bearer TOKEN`."
        )
    return HttpResponse(generate_latest(REGISTRY) + generate_latest(_Installation()), CONTENT_TYPE_LATEST)


class _Installation(Collector):
    """Metrics of the whole installation. They come from the database, so every portal reports the same values."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = dict(Sandbox.objects.exclude(state__in=GONE).values_list("state").annotate(Count("pk")))
        yield _gauge(
            "sandboxes",
            "Sandboxes, by state.",
            "state",
            {s: counts.get(s, 0) for s in State.values if s not in GONE},
        )
        counts = dict(Command.objects.filter(state__in=UNFINISHED).values_list("state").annotate(Count("pk")))
        yield _gauge(
            "commands",
            "Unfinished commands, by state.",
            "state",
            {state: counts.get(state, 0) for state in UNFINISHED},
        )
        yield GaugeMetricFamily(
            "sandglass_tasks", "Tasks that have not ended.", Task.objects.filter(ended_at=None).count()
        )

        capacities = {
            capacity.host.name: capacity for capacity in capacities_of(list(Host.objects.exclude(address="")))
        }
        ages = {
            name: (timezone.now() - capacity.host.seen_at).total_seconds()
            for name, capacity in capacities.items()
            if capacity.host.seen_at
        }
        yield _gauge(
            "host_report_age_seconds",
            "Age of the host's last report. Grows if the host or the sweeps are down.",
            "host",
            ages,
        )
        yield _gauge(
            "host_disk_low",
            "1 if the host's free disk space is below its reserve.",
            "host",
            {name: capacity.host.disk_is_low for name, capacity in capacities.items()},
        )
        yield _gauge(
            "host_runs",
            "Running sandboxes.",
            "host",
            {name: capacity.runs for name, capacity in capacities.items()},
        )
        yield _gauge(
            "host_free_vcpus",
            "Free vCPUs, after overcommit.",
            "host",
            {name: capacity.free_vcpus for name, capacity in capacities.items()},
        )
        free = {name: capacity.free_memory_mib * 2**20 for name, capacity in capacities.items()}
        yield _gauge("host_free_memory_bytes", "Free memory, after overcommit.", "host", free)


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"sandglass_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
