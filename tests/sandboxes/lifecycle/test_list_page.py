"""The counts on the Sandboxes page."""

from sandboxes.drives.actions import get_or_create_drive
from sandboxes.lifecycle.actions import stop_sandbox
from tests.support.sandboxes import create
from tests.support.team import browser_of


def test_the_counts_follow_the_search_and_tell_waiting_from_running(team, fake_host):
    get_or_create_drive(actor=team.admin, name="cache")
    for name in ("web-writer", "web-next"):
        create(team.admin, name=name, mounts={"/data": "cache"}, wait_for_drives="1h")
    create(team.admin, name="api")
    stop_sandbox(actor=team.admin, sandbox=create(team.admin, name="docs"))

    page = browser_of(team.admin).get("/w/acme/sandboxes/?q=web&state=running").context

    assert dict(page["tabs"]) == {"all": 2, "running": 1, "waiting": 1, "stopped": 0, "deleted": None}
    assert [sandbox.name for sandbox in page["page"].rows] == ["web-writer"]
    assert (page["totals"]["running"], page["totals"]["all"]) == (2, 4)
