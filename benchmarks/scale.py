"""Measures the portal with 200 simulated hosts and 10,000 running sandboxes, compared with a tenth of each."""

import os
import time
from collections.abc import Iterator

import django
import httpx

from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import RunningInstallation, running
from benchmarks.support.simulated_hosts import FleetClient, simulated_fleet

HOSTS = 200
HOLD_SECONDS = 900
# A hold is renewed a third of the way through.
MARGIN_SECONDS = HOLD_SECONDS * 2 / 3
LINEAR = 10


def many_hosts() -> Iterator[Comparison]:
    with running(None) as live, simulated_fleet() as fleet:
        _set_up_django(live)
        tenth = _measure(live, fleet, range(HOSTS // 10))
        whole = _measure(live, fleet, range(HOSTS // 10, HOSTS))

    for name in whole:
        measure = f"{name}, 200 simulated hosts and 10,000 sandboxes"
        yield Comparison(measure, "20 hosts and 1,000 sandboxes", LINEAR, whole[name], tenth[name])
    yield Comparison(
        "Renewing all 10,000 at once, simulated hosts",
        "The renewal margin",
        0.1,
        whole["Renewing every hold at once"],
        [MARGIN_SECONDS],
    )


def long_list() -> Iterator[Comparison]:
    with running(None) as live, simulated_fleet() as fleet, live.browser() as http:
        _set_up_django(live)
        from benchmarks.support import population

        for count in (100, 1000):
            workspace = population.add_workspace(f"of-{count}")
            population.add_host(fleet, live.installation.sockets / f"host-{count}", [workspace] * count, 0)
        samples = interleave(
            lambda: _get(http, "/w/of-1000/sandboxes/"), lambda: _get(http, "/w/of-100/sandboxes/"), rounds=50
        )
    yield Comparison("Sandbox list page, 1,000 sandboxes on a simulated host", "With 100", 1.5, *samples)


def overview() -> Iterator[Comparison]:
    """The larger workspace has 100 times the running sandboxes, the deleted ones and the failed starts."""
    with running(None) as live, simulated_fleet() as fleet, live.browser() as http:
        _set_up_django(live)
        from benchmarks.support import population

        with live.without_sweeps():
            for count in (10, 1000):
                workspace = population.add_workspace(f"of-{count}")
                population.add_host(
                    fleet, live.installation.sockets / f"host-{count}", [workspace] * count, 900
                )
                population.add_history(workspace, deleted=100 * count, failures=count)
            samples = interleave(
                lambda: _get(http, "/w/of-1000/overview/"),
                lambda: _get(http, "/w/of-10/overview/"),
                rounds=50,
            )
    yield Comparison(
        "Overview, 1,000 running and 100,000 deleted sandboxes", "With 10 and 1,000", 2, *samples
    )


def _set_up_django(live: RunningInstallation) -> None:
    os.environ.update(SANDGLASS_DATA=str(live.installation.path), DJANGO_SETTINGS_MODULE="portal.settings")
    django.setup()


def _measure(live: RunningInstallation, fleet: FleetClient, hosts: range) -> dict[str, list[float]]:
    """The installation's workers do the renewals. The other steps run from this process, while the workers are idle."""
    from benchmarks.support import population

    with live.without_sweeps():
        began = population.add_hosts(fleet, live.installation.sockets, hosts)

        samples = {"The sweeps, with nothing due": [timed(population.sweep) for _ in range(5)]}
        samples["Placement"] = [timed(population.place) for _ in range(30)]
        with live.browser() as http:
            http.headers["Authorization"] = f"Bearer {live.environment['SANDGLASS_TOKEN']}"
            samples["The sandbox list"] = [_get(http, "/w/team-0/sandboxes/") for _ in range(30)]
            samples["The API's sandbox list"] = [_get(http, "/api/v1/sandboxes") for _ in range(30)]

    rounds = range(1, 4)
    samples["Renewing every hold at once"] = [_renew(fleet, began + n * HOLD_SECONDS // 3) for n in rounds]
    population.verify()
    return samples


def _get(http: httpx.Client, path: str) -> float:
    return timed(lambda: http.get(path, headers={"Sandglass-Workspace": "team-0"}).raise_for_status())


def _renew(fleet: FleetClient, seconds: int) -> float:
    """The time from when all holds are due for renewal until every host has the extended leases."""
    began = time.perf_counter()
    fleet.call("set_clock", seconds)
    while fleet.call("shortest_lease") < seconds + HOLD_SECONDS:
        time.sleep(0.05)
    return time.perf_counter() - began
