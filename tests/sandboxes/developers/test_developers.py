"""What a developer reaches, and the limits on them."""

from decimal import Decimal

import pytest

from billing.money import to_nanos
from common.errors import ApiError
from sandboxes.developers.actions import set_limits
from sandboxes.developers.limits import own_standing
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.git.clones import protect_default_branch
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from sandboxes.models import Checkout, Sandbox
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once

SMALL = {"size": "1vcpu-2gb"}


def names_seen_by(actor, query=""):
    return {each["name"] for each in Api(actor).call("GET", f"/sandboxes{query}").json()["sandboxes"]}


def test_a_developers_sandbox_is_theirs_until_they_share_it(team, fake_host):
    other = team.add("other@example.com", "developer")
    create(team.developer, name="mine", **SMALL)
    create(team.admin, name="common", **SMALL)

    assert names_seen_by(team.developer) == names_seen_by(team.admin) == {"mine", "common"}
    assert names_seen_by(other) == names_seen_by(team.member) == {"common"}
    assert names_seen_by(team.developer, "?mine=true") == {"mine"}

    Api(team.developer).call("PUT", "/sandboxes/mine/access", {"only": ["other@example.com"]})
    assert names_seen_by(other) == {"mine", "common"}
    assert names_seen_by(team.member) == {"common"}


def test_a_developer_sees_prices_and_their_own_cost_but_no_other_money(clock, team, fake_host):
    create(team.developer, name="mine", **SMALL)
    create(team.admin, name="common", size="2vcpu-8gb")
    clock.advance(500)

    listing = Api(team.developer).call("GET", "/sandboxes?sort=-cost").json()
    pages = [
        browser_of(team.developer).get(f"/w/acme/{path}").text
        for path in ("sandboxes/", "new-sandbox/", "sandboxes/common/")
    ]

    assert [(each["name"], each["cost"]) for each in listing["sandboxes"]] == [
        ("mine", "0.015"),
        ("common", None),
    ]
    assert all(size["price_per_hour"] for size in listing["sizes"])
    assert not any(words in page for page in pages for words in ("/billing/", "Available credit", "$0.03"))


def test_starts_at_the_same_moment_cannot_pass_the_running_limit(team, fake_host):
    set_limits(actor=team.admin, max_running=2)

    results = at_once(*[lambda: create(team.developer, **SMALL)] * 5)

    refused = {each.message for each in results if isinstance(each, ApiError)}
    assert refused == {
        "developer@example.com may run 2 sandboxes at once. Stop one, or ask an owner or admin for more."
    }
    assert Sandbox.objects.count() == 2
    assert all(create(team.admin, **SMALL).state == "running" for _ in range(3))


def test_a_persons_own_limit_replaces_the_default_and_binds_whoever_starts(team, fake_host):
    set_limits(actor=team.admin, max_running=0)
    set_limits(actor=team.admin, person="Developer@example.com", max_running=1)
    first = stop_sandbox(actor=team.developer, sandbox=create(team.developer, **SMALL))
    create(team.developer, **SMALL)

    with pytest.raises(ApiError, match="may run 1 sandbox at once"):
        start_sandbox(actor=team.admin, sandbox=first)
    set_limits(actor=team.admin, person="developer@example.com", max_running=None)
    assert own_standing(team.developer).limits.max_running == 0


def test_the_largest_size_binds_creating_and_resizing_and_lowers_the_default(team, fake_host):
    set_limits(actor=team.admin, largest_size="1vcpu-2gb")
    api = Api(team.developer)

    assert api.call("POST", "/sandboxes", {"name": "box"}).json()["size"] == "1vcpu-2gb"
    for method, path in (("POST", "/sandboxes"), ("PATCH", "/sandboxes/box")):
        refusal = api.call(method, path, {"size": "2vcpu-8gb"})
        assert (refusal.status_code, "largest size is 1vcpu-2gb" in refusal.text) == (403, True)


def test_the_monthly_spend_stops_only_that_developers_sandboxes_to_the_second(clock, team, fake_host):
    set_limits(actor=team.admin, monthly_spend=Decimal("0.03"))
    own, others = create(team.developer, **SMALL), create(team.admin, **SMALL)

    pass_time(clock, 1200)

    assert (fresh(own).state, fresh(own).billed_seconds, fresh(others).state) == ("stopped", 1000, "running")
    assert own_standing(team.developer).spent == to_nanos("0.03")
    assert (
        Api(team.developer).call("POST", f"/sandboxes/{own.id}/start").json()["code"] == "spend_cap_reached"
    )


def test_a_developer_cannot_reach_another_persons_drive_or_snapshot_by_name(team, fake_host):
    get_or_create_drive(actor=team.admin, name="payroll")
    box = create(team.admin, mounts={"/data": "payroll"}, **SMALL)
    Api(team.admin).call("POST", f"/sandboxes/{box.id}/snapshots", {"name": "secrets"})
    api, own = Api(team.developer), create(team.developer, **SMALL)

    assert api.call("POST", "/drives", {"name": "payroll"}).status_code == 409
    for body in ({"mounts": {"/data": "payroll:snapshot"}}, {"snapshot": "secrets"}):
        assert api.call("POST", "/sandboxes", body).status_code == 404
    assert (
        api.call("PATCH", f"/sandboxes/{own.id}", {"mounts": {"/d": "payroll:snapshot"}}).status_code == 404
    )
    assert (
        api.call("GET", "/drives").json()["drives"] == api.call("GET", "/snapshots").json()["snapshots"] == []
    )


def test_without_a_git_identity_a_person_commits_under_their_address(team):
    page = browser_of(team.developer).get("/account/git/").text

    assert all(f'placeholder="{default}"' in page for default in ("developer", "developer@example.com"))


def test_a_refusal_does_not_tell_a_developer_what_the_workspace_has_left(team, fake_host):
    Api(team.finance).call("PUT", "/billing/budget", {"amount": "0.02"})

    own, admins = (
        Api(each).call("POST", "/sandboxes", SMALL).json() for each in (team.developer, team.admin)
    )

    assert own["code"] == admins["code"] == "spend_cap_reached"
    assert ("$0.02 " in own["message"], "$0.02 " in admins["message"]) == (False, True)


def test_a_drive_does_not_name_a_sandbox_that_its_developer_may_not_see(team, fake_host):
    get_or_create_drive(actor=team.developer, name="cache")
    create(team.admin, name="merger-plans", mounts={"/data": "cache"}, only=["member@example.com"], **SMALL)
    api, browser = Api(team.developer), browser_of(team.developer)

    answers = [api.call("GET", "/drives"), api.call("POST", "/sandboxes", {"mounts": {"/d": "cache"}})]

    for answer in (*answers, browser.get("/w/acme/drives/cache/")):
        assert ("another sandbox" in answer.text, "merger-plans" in answer.text) == (True, False)


@pytest.mark.parametrize("is_removed_first", [True, False])
def test_the_dotfiles_of_someone_who_has_left_do_not_run(team, fake_host, is_removed_first):
    box, own, admin = create(team.developer, **SMALL), Api(team.developer), Api(team.admin)
    steps = [
        lambda: own.call("PATCH", "/me/git", {"dotfiles": "https://example.com/a/dotfiles"}),
        lambda: admin.call("DELETE", "/members/developer@example.com"),
    ]
    assert [step().status_code for step in (reversed(steps) if is_removed_first else steps)] == [200, 200]

    start_sandbox(actor=team.admin, sandbox=stop_sandbox(actor=team.admin, sandbox=box))

    assert fake_host.specs == {}


@pytest.mark.parametrize(
    ("base", "branch", "may_push"),
    [("main", "main", False), ("main", "fix", True), ("", "main", False), ("", "sandglass/a", True)],
)
def test_a_developer_cannot_push_to_what_is_or_may_become_the_default_branch(team, base, branch, may_push):
    protect_default_branch(
        team.developer, checkout := Checkout(base_branch=base, branch=branch, may_push=True)
    )

    assert checkout.may_push == may_push
