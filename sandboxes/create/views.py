"""The New sandbox page."""

import shlex
import uuid
from typing import Any

from django.conf import settings
from django.http import HttpResponse, QueryDict

from billing import clock
from billing.access import visible_balance
from billing.prices.lists import price_list_at
from common.errors import ApiError, quoted
from hypervisor.protocol.messages import MAX_MOUNTS, NetworkPolicy
from sandboxes.access import workspace_policy_of
from sandboxes.create import actions
from sandboxes.drives.access import visible_drives
from sandboxes.git.access import visible_repositories
from sandboxes.hosts.placement import default_size, list_size_availability, regions
from sandboxes.models import DEFAULT_DISK_GIB, MAX_DISK_GIB, MIN_DISK_GIB
from sandboxes.network.policies import describe
from sandboxes.snapshots.access import visible_snapshots
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page

_LIFETIMES = ["30m", "1h", "2h", "4h", "8h"]
_PERSISTENT_LIFETIMES = ["1d", "7d", "14d", "30d"]
_WAIT = "1h"
_IDLE_STOPS = ["5m", "15m", "1h"]


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    form = request.POST if request.method == "POST" else request.GET

    failure = None
    if request.method == "POST":
        try:
            _refuse_repeated_paths(form)
            sandbox = actions.create_sandbox(
                actor=actor, options=_order(form), idempotency_key=form.get("key", "")
            )
            return go_to(request, "sandbox", actor.workspace.name, sandbox.id)
        except ApiError as error:
            failure = error

    context = {
        **_choices(actor, form),
        "balance": visible_balance(actor),
        "error": failure,
        "key": uuid.uuid4(),
    }
    context["default"] = describe(NetworkPolicy.model_validate(workspace_policy_of(actor).network))
    return render_page(request, "sandboxes/create/new.html", context, partials=("order", "summary"))


def _order(form: QueryDict) -> actions.CreateRequest:
    return actions.CreateRequest(
        name=form.get("name", "").strip() or None,
        size=form.get("size") or None,
        disk_gib=None if form.get("snapshot") else form.get("disk") or None,
        ttl=form.get("persistent_ttl" if form.get("persistent") else "ttl") or None,
        persistent=bool(form.get("persistent")),
        snapshot=form.get("snapshot") or None,
        repo=form.get("repo", "").strip() or None,
        branch=form.get("branch", "").strip() or None,
        region=form.get("region") or None,
        mounts={
            _path_of(row): row["drive"] + (":snapshot" if row["frozen"] else "") for row in _mount_rows(form)
        },
        wait_for_drives=_WAIT if form.get("wait") else None,
        labels=dict(
            pair.strip().partition("=")[::2] for pair in form.get("labels", "").split(",") if pair.strip()
        ),
        idle_stop=form.get("idle_stop") or None,
        network=form.get("network") if form.get("network") != "default" else None,
        allow=form.get("allow", "").split() if form.get("network") == "allow" else [],
    )


def _mount_rows(form: QueryDict) -> list[dict[str, str]]:
    rows = (
        {name: form.get(f"{name}{slot}", "").strip() for name in ("drive", "path", "frozen")}
        for slot in range(MAX_MOUNTS)
    )
    return [row for row in rows if row["drive"]]


def _path_of(row: dict[str, str]) -> str:
    return row["path"] or f"/mnt/{row['drive']}"


def _refuse_repeated_paths(form: QueryDict) -> None:
    paths = [_path_of(row) for row in _mount_rows(form)]
    if repeated := next((path for path in paths if paths.count(path) > 1), None):
        raise ApiError(
            "invalid", f"Two drives are at {quoted(repeated)}. Give each its own path.", field="mounts"
        )


def _choices(actor: Actor, form: QueryDict) -> dict[str, Any]:
    choices = list_size_availability()
    availability = next(
        (availability for availability in choices if availability.size.name == form.get("size")),
        default_size(choices),
    )
    order = _order(form)
    price = availability.price.persistent if order.persistent else availability.price
    return {
        "offers": choices,
        "offer": availability,
        "order": order,
        "disks": {"least": MIN_DISK_GIB, "usual": DEFAULT_DISK_GIB, "most": MAX_DISK_GIB},
        "labels": form.get("labels", ""),
        "chosen": {"mode": order.network or "default", "allow": order.allow},
        "idle_stops": _IDLE_STOPS,
        "lifetimes": _LIFETIMES,
        "persistent_lifetimes": _PERSISTENT_LIFETIMES,
        "ttl": form.get("ttl") or _LIFETIMES[-1],
        "persistent_ttl": form.get("persistent_ttl") or _PERSISTENT_LIFETIMES[-1],
        "price": price,
        "prices": price_list_at(clock.now()),
        "hold_seconds": price.tariff.billable(settings.HOLD_SECONDS),
        "least_cost": price.tariff.bill(0),
        "reserved": price.tariff.opening_cost,
        "drives": visible_drives(actor).order_by("name"),
        "mount_rows": [*_mount_rows(form), *[{}] * MAX_MOUNTS][:MAX_MOUNTS],
        "snapshots": visible_snapshots(actor).order_by("name"),
        "regions": regions(),
        "repositories": visible_repositories(actor).order_by("url"),
        "command_line": _command_line(order, availability.size.name),
    }


def _command_line(order: actions.CreateRequest, size: str) -> str:
    network = order.network if order.network != "allow" else None
    options: dict[str, object] = {
        "--name": order.name,
        "--size": size,
        "--idle-stop": order.idle_stop,
        "--network": network,
    }
    options |= {"--from": order.snapshot, "--region": order.region, "--wait": order.wait_for_drives and _WAIT}
    options |= {"--repo": order.repo, "--branch": order.branch}
    if order.disk_gib not in (None, str(DEFAULT_DISK_GIB)):
        options["--disk"] = str(order.disk_gib)
    if order.ttl not in (None, _LIFETIMES[-1], _PERSISTENT_LIFETIMES[-1]):
        options["--ttl"] = str(order.ttl)

    pairs = [*options.items(), *(("--allow", entry) for entry in order.allow)]
    pairs += [("--label", f"{name}={value}") for name, value in order.labels.items()]
    pairs += [("--mount", f"{path}={drive}") for path, drive in order.mounts.items()]
    words = [str(word) for pair in pairs if pair[1] for word in pair]
    return shlex.join(
        ["sandglass", "sandboxes", "create", *words, *(["--persistent"] if order.persistent else [])]
    )
