"""Extending a lifetime, the warnings before it ends, and the snapshot when it does."""

from datetime import timedelta

import pytest
from django.core import mail

from sandboxes import sweeps
from sandboxes.expiry import warnings
from sandboxes.models import Host, Snapshot
from tests.support.sandboxes import create, detached_terminal, fresh, pass_time
from tests.support.team import Api
from workspaces.webhooks.actions import add_webhook
from workspaces.webhooks.models import Delivery


@pytest.fixture
def api(clock, team, fake_host):
    return Api(team.admin)


def extend(api, box, by, **headers):
    return api.call("POST", f"/sandboxes/{box.id}/extend", {"by": by}, **headers)


def test_an_extension_reaches_the_host_at_once_and_a_repeat_adds_nothing(clock, team, fake_host, api):
    box = create(team.admin, ttl="1m", size="1vcpu-2gb")
    clock.advance(59)

    answers = [extend(api, box, "2m", **{"Idempotency-Key": "once"}).json() for _ in range(2)]
    clock.advance(30)

    assert answers[0] == answers[1]
    assert fresh(box).expires_at == box.expires_at + timedelta(minutes=2)
    assert fake_host.report().runs[0].state == "running"
    pass_time(clock, 120, step=10)
    assert (fresh(box).state, fresh(box).billed_seconds, fresh(box).is_persistent) == ("expired", 180, False)
    assert "too late" in extend(api, box, "1h").text


def test_the_longest_lifetime_is_eight_hours_until_an_admin_raises_it(team, api):
    box = create(team.admin, ttl="7h")

    assert "at most 1h" in extend(api, box, "2h").text
    assert api.call("POST", "/sandboxes", {"ttl": "9h"}).status_code == 400
    assert api.call("PATCH", "/workspace/rules", {"longest_lifetime": "31d"}).status_code == 400
    api.call("PATCH", "/workspace/rules", {"longest_lifetime": "30d"})

    assert extend(api, box, "29d17h").status_code == 200
    assert "cannot be extended" in extend(api, box, "1s").text
    assert (create(team.admin).ttl_seconds, create(team.admin, ttl="3d").ttl_seconds) == (8 * 3600, 3 * 86400)


def test_each_expiry_is_announced_once_and_emailed_only_if_a_person_used_it(
    clock, team, fake_host, api, settings, monkeypatch
):
    settings.SENDS_EMAIL, notices = True, []
    monkeypatch.setattr(warnings, "call_guest", lambda box, _, arguments: notices.append(arguments["text"]))
    add_webhook(actor=team.admin, url="https://example.com/", events=["sandbox.expiring"])
    used, scripted = (
        create(team.admin, name=name, ttl="2h", size="1vcpu-2gb") for name in ("used", "scripted")
    )
    detached_terminal(fake_host, team.member, used)
    api.call("POST", f"/sandboxes/{scripted.id}/commands", {"command": "true"})
    monkeypatch.setattr("workspaces.sweeps.deliver.apply_async", lambda *_, **__: None)

    def wait(minutes):
        pass_time(clock, minutes * 60)
        for _ in range(2):
            sweeps.warn_of_expiry()
            sweeps.email_expiry_warnings()
        return Delivery.objects.count(), len(mail.outbox), len(notices)

    assert wait(89) == (0, 0, 0)
    assert wait(2) == (2, 2, 2)
    assert {(email.to[0], email.subject) for email in mail.outbox} == {
        (f"{role}@example.com", "acme: used expires soon") for role in ("admin", "member")
    }
    assert (
        "used expires in 29m, and its files are then deleted. `sandglass sandboxes extend used --by 1h`"
        in str(notices)
    )
    assert wait(25) == (2, 2, 4)

    extend(api, used, "1h")
    assert wait(2) == (2, 2, 4)
    assert wait(35) == (3, 4, 5)


@pytest.mark.parametrize("is_running", [True, False])
def test_the_disk_is_not_deleted_until_its_snapshot_is_saved(clock, team, fake_host, api, is_running):
    box = create(team.developer, name="work", ttl="1m", on_expiry="snapshot", labels={"team": "web"})
    if not is_running:
        api.call("POST", f"/sandboxes/{box.id}/stop")
    fake_host.loses_answers_to = {"save_snapshot"}

    pass_time(clock, 120, step=20)
    assert (fresh(box).state, box.id in fake_host.disks) == ("deleting", True)

    fake_host.loses_answers_to = set()
    pass_time(clock, 40, step=20)
    assert (fresh(box).state, box.id in fake_host.disks) == ("expired", False)
    assert "in the snapshot work" in fresh(box).reason
    assert (Snapshot.objects.get().labels, fresh(box).billed_seconds) == ({"team": "web"}, 60 * is_running)
    assert create(team.developer, snapshot="work").state == "running"


def test_deleting_saves_no_snapshot_and_gives_up_one_that_keeps_failing(clock, team, fake_host, api):
    deleted, stuck = (create(team.admin, ttl="1m", on_expiry="snapshot") for _ in range(2))
    api.call("DELETE", f"/sandboxes/{deleted.id}")
    fake_host.loses_answers_to = {"save_snapshot"}
    pass_time(clock, 120, step=20)

    assert api.call("DELETE", f"/sandboxes/{stuck.id}").json()["state"] == "deleted"
    assert not Snapshot.objects.filter(deleted_at=None).exists()


def test_on_a_revoked_host_the_files_wait_and_keep_the_workspace_open(clock, team, fake_host, api):
    box = create(team.admin, ttl="1m", on_expiry="snapshot")
    api.call("POST", f"/sandboxes/{box.id}/stop")
    Host.objects.update(address="")

    pass_time(clock, 120, step=20)

    assert (fresh(box).state, "waits for its revoked host" in fresh(box).reason) == ("deleting", True)
    assert "sandboxes (1)" in Api(team.owner).call("POST", "/workspace/close", {"name": "acme"}).text
    assert api.call("DELETE", f"/sandboxes/{box.id}").json()["state"] == "deleted"
