"""What the overview finds, and the list that it leads to."""

import pytest

from hypervisor.protocol.messages import Use
from sandboxes import sweeps
from sandboxes.developers.actions import set_limits
from sandboxes.fleet.models import HostLoad
from sandboxes.lifecycle.listing import SORTS
from sandboxes.lifecycle.models import FailedStart
from sandboxes.models import RunUse
from sandboxes.overview.models import RunningCount
from tests.support.sandboxes import create, pass_time
from tests.support.team import Api, browser_of
from workspaces.models import User

GIB = 2**30


@pytest.fixture
def api(clock, team, fake_host):
    fake_host.cores, fake_host.memory_mib = 64, 512 * 1024
    pass_time(clock, 2)
    return Api(team.admin)


@pytest.fixture
def boxes(clock, team, fake_host, api):
    def using(name, size, cores, gib, quiet=0, **options):
        box = create(team.admin, name=name, size=size, **options)
        peaks = {"peak_cpu_cores": cores, "peak_memory_bytes": gib * GIB}
        fake_host.runs[box.run_id].use = Use(
            cpu_cores=cores, memory_bytes=gib * GIB, quiet_seconds=quiet, **peaks
        )
        clock.advance(1)
        return box

    made = [
        using("forgotten", "2vcpu-8gb", 0, 1, quiet=900, labels={"team": "web"}),
        using("roomy", "8vcpu-32gb", 1.2, 3),
        using("needs-memory", "8vcpu-32gb", 0.5, 20),
        using("busy", "2vcpu-8gb", 1.9, 2, ttl="20m"),
    ]
    create(team.outsider, name="foreign")
    pass_time(clock, 660)
    return made


def test_it_finds_the_idle_the_oversized_and_the_expiring(api, boxes):
    found = api.call("GET", "/overview?span=1h").json()

    assert [(each["name"], each["price_per_hour"]) for each in found["idle"]] == [("forgotten", "0.216")]
    assert [
        (each["name"], each["suggested_size"], each["saving_per_hour"]) for each in found["oversized"]
    ] == [("roomy", "2vcpu-8gb", "0.648")]
    assert (found["expiring"][0]["name"], found["running"]) == ("busy", 4)
    assert [each["most"] for each in found["running_over_time"]] == [0] * 9 + [4] * 3
    assert api.call("GET", "/overview?idle=1h").json()["idle"] == []


def test_failed_and_refused_starts_are_counted_by_cause_but_typing_mistakes_are_not(team, fake_host, api):
    set_limits(actor=team.admin, max_running=0)
    for _ in range(3):
        Api(team.developer).call("POST", "/sandboxes", {})
    api.call("POST", "/sandboxes", {"size": "huge"})
    fake_host.boot_failure = "The kernel panicked."
    api.call("POST", "/sandboxes", {})

    found = api.call("GET", "/overview").json()

    assert {each["code"]: each["count"] for each in found["failures"]} == {
        "developer_limit": 3,
        "start_failed": 1,
    }
    page = browser_of(team.admin).get("/w/acme/overview/").text
    assert all(words in page for words in ("The kernel panicked.", "Change limits", "Start again"))


@pytest.mark.parametrize("sort", [sign + name for name in SORTS for sign in ("", "-")])
def test_paging_in_any_order_gives_each_sandbox_once(api, boxes, sort):
    whole, paged, cursor = api.call("GET", f"/sandboxes?sort={sort}").json()["sandboxes"], [], ""
    while cursor is not None:
        page = api.call("GET", f"/sandboxes?sort={sort}&limit=1&cursor={cursor}").json()
        paged, cursor = paged + page["sandboxes"], page["next_cursor"]

    column = {"created": "created_at", "expires": "expires_at", "cpu": "cpu_cores", "memory": "memory_bytes"}
    values = [each[column.get(name := sort.lstrip("-"), name)] for each in whole]
    assert (len(whole), paged) == (4, whole)
    assert values == sorted(values, reverse=sort.startswith("-"))


def test_a_bar_of_the_chart_leads_to_what_ran_then_even_if_it_is_deleted(clock, team, api, boxes):
    api.call("DELETE", "/sandboxes/roomy")
    pass_time(clock, 600)
    create(team.admin, name="later")

    def listed(query):
        page = browser_of(team.admin).get(f"/w/acme/sandboxes/?{query}").context["page"]
        return {box.name for box in page.rows}

    assert listed("during=2027-03-10T12:00Z/2027-03-10T12:05Z") == {box.name for box in boxes}
    assert listed("label=team%3Dweb") == listed("q=Team%3Dweb") == {"forgotten"}
    assert listed("person=developer%40example.com") == set()


def test_operations_shows_a_hosts_load_and_samples_do_not_pile_up(clock, team, api, boxes):
    User.objects.filter(pk=team.admin.user.pk).update(is_staff=True)
    context = browser_of(team.admin).get("/operations/hosts/fake/?span=1h").context

    assert context["charts"][0].bars[-1].values == [pytest.approx(3.6)]
    assert context["starts"]["count"] == 5

    api.call("POST", "/sandboxes", {"size": "16vcpu-64gb", "isolation": "gvisor"})
    assert FailedStart.objects.exists()
    pass_time(clock, 9 * 86400, step=9 * 86400)
    sweeps.forget_old_samples()
    assert [model.objects.count() for model in (RunUse, RunningCount, FailedStart, HostLoad)] == [0, 0, 0, 1]
