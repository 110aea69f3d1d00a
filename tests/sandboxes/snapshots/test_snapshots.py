"""Snapshots and persistent sandboxes in the control plane, and what they cost."""

import pytest

from billing.metering import meters
from billing.money import to_nanos
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.limits import set_limits
from sandboxes.models import Sandbox
from sandboxes.persistence.actions import make_persistent
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from sandboxes.storage import erasure
from tests.support.races import overlapping
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import OPERATOR, Api

HOUR = to_nanos("0.216")


def test_a_snapshot_records_its_set_up_and_passes_on_its_size(clock, team, fake_host):
    source = create(team.admin, size="1vcpu-2gb", disk_gib=7)
    command = run_command(actor=team.admin, sandbox=source, invocation=Invocation("install"))
    clock.advance(300)
    vars(fake_host.commands[command.id]).update(state="exited", exit_code=0, seconds=90)
    sweeps.sweep()

    snapshot = save_snapshot(actor=team.admin, sandbox=fresh(source), name="ready")
    copy = create(team.admin, snapshot="ready")

    assert (snapshot.setup_seconds, copy.size.name, copy.disk.size_gib) == (90, "1vcpu-2gb", 7)
    assert fake_host.runs[copy.run_id].spec.snapshot_id == snapshot.id
    with pytest.raises(ApiError, match="already a snapshot"):
        save_snapshot(actor=team.admin, sandbox=copy, name="ready")
    with pytest.raises(ApiError, match="7 GiB"):
        create(team.admin, snapshot="ready", disk_gib=6)


def test_a_snapshot_is_storage_until_it_is_deleted(clock, team, fake_host):
    snapshot = save_snapshot(
        actor=team.admin, sandbox=stop_sandbox(actor=team.admin, sandbox=create(team.admin)), name="s"
    )
    clock.advance(31 * 86400 / 10)
    delete_snapshot(actor=team.admin, snapshot=snapshot)

    assert meters.charged_for([snapshot.id])[snapshot.id]["storage"] == to_nanos("0.005")
    assert (meters.stored_bytes(team.workspace.id), fake_host.stored) == (0, set())


def test_of_a_deletion_and_a_create_from_the_snapshot_one_is_refused(team, fake_host, monkeypatch):
    snapshot = save_snapshot(actor=team.admin, sandbox=create(team.admin), name="ready")

    deletion, copy = overlapping(
        lambda: delete_snapshot(actor=team.admin, snapshot=snapshot),
        lambda: create(team.admin, snapshot="ready"),
        first_pauses_at=(monkeypatch, erasure, "mark_deleted"),
    )

    assert deletion.deleted_at
    assert (copy.code, Sandbox.objects.count()) == ("not_found", 1)


def test_a_snapshot_stays_while_a_sandbox_from_it_has_no_disk_of_its_own(team, fake_host):
    snapshot = save_snapshot(actor=team.admin, sandbox=create(team.admin), name="ready")
    fake_host.boot_failure = "Its host is short of disk space."
    with pytest.raises(ApiError, match="could not start"):
        create(team.admin, name="copy", snapshot="ready")
    fake_host.boot_failure = None

    with pytest.raises(ApiError, match="The sandbox copy has not started yet"):
        delete_snapshot(actor=team.admin, snapshot=snapshot)

    assert start_sandbox(actor=team.admin, sandbox=Sandbox.objects.get(name="copy")).state == "running"
    assert delete_snapshot(actor=team.admin, snapshot=snapshot).deleted_at


def test_past_the_quota_nothing_new_is_made_and_what_exists_still_starts(team, fake_host):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, persistent=True))
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=None, commands=None, storage_gib=0)

    with pytest.raises(ApiError, match="quota"):
        create(team.admin)
    assert start_sandbox(actor=team.admin, sandbox=sandbox).state == "running"


@pytest.mark.parametrize(("seconds", "hours"), [(0, 1), (3600, 1), (3601, 2)])
def test_a_persistent_sandbox_pays_for_each_started_hour_in_advance(clock, team, fake_host, seconds, hours):
    sandbox = create(team.admin, persistent=True)
    assert balance_of(team.workspace).reserved == HOUR

    pass_time(clock, seconds, step=300)
    sandbox = stop_sandbox(actor=team.admin, sandbox=sandbox)

    assert (sandbox.billed_seconds, sandbox.cost) == (hours * 3600, hours * HOUR)


def test_it_is_storage_only_while_stopped_and_lasts_thirty_days(clock, team, fake_host):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, persistent=True))
    pass_time(clock, 31 * 86400 / 10, step=86400)
    start_sandbox(actor=team.admin, sandbox=sandbox)
    assert meters.stored_bytes(team.workspace.id) == 0
    assert meters.charged_for([sandbox.id])[sandbox.id]["storage"] == to_nanos("0.005")

    stop_sandbox(actor=team.admin, sandbox=sandbox)
    pass_time(clock, 26 * 86400, step=13 * 86400)
    assert fresh(sandbox).state == "stopped"
    pass_time(clock, 86400, step=43200)
    assert (fresh(sandbox).state, meters.stored_bytes(team.workspace.id)) == ("expired", 0)


def test_a_running_sandbox_becomes_persistent_and_outlives_its_first_lifetime(clock, team, fake_host):
    sandbox = create(team.admin, ttl="10m")
    pass_time(clock, 300)

    make_persistent(actor=team.admin, sandbox=sandbox)
    pass_time(clock, 4000, step=200)

    assert delete_sandbox(actor=team.admin, sandbox=fresh(sandbox)).cost == 2 * HOUR


def test_that_needs_no_credit_but_must_come_before_expiry(clock, team, fake_host):
    early, late = create(team.admin, ttl="10m"), create(team.admin, ttl="10m")
    Api(team.owner).call("PUT", "/billing/budget", {"amount": "0"})

    assert make_persistent(actor=team.admin, sandbox=early).is_persistent
    clock.advance(600)
    with pytest.raises(ApiError, match="too late"):
        make_persistent(actor=team.admin, sandbox=late)
