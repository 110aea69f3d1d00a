"""The migration that split `Sandbox` keeps every value that it moved."""

from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from sandboxes.models import Checkout, DriveWait
from sandboxes.snapshots.actions import save_snapshot
from tests.support.migrations import migrated_back
from tests.support.sandboxes import create, fresh


def test_each_column_of_a_sandbox_reaches_its_new_table(team, fake_host):
    plain, full = create(team.admin), create(team.admin)
    snapshot = save_snapshot(actor=team.admin, sandbox=plain, name="base")
    now, token_id = timezone.now(), uuid4()
    later = now + timedelta(hours=1)

    with migrated_back("sandboxes", "0006_fixed_expiry") as apps:
        rows = apps.get_model("sandboxes", "Sandbox").objects.filter(id=full.id)
        rows.update(disk_gib=7, snapshot=snapshot.id, used_bytes=123, erase_at=later)
        rows.update(is_limited=True, start_on_connect=True, start_asked_by="member@example.com")
        rows.update(repo_url="https://example.com/a/b", branch="fix", base_branch="main", may_push=True)
        rows.update(waiting_since=now, waiting_until=later, waiting_token_id=token_id)
        rows.get().only.add(team.member.user.pk)

    disk, sharing = fresh(full).disk, fresh(full).sharing
    assert (disk.host, disk.size_gib, disk.snapshot, disk.used_bytes, disk.erase_at) == (
        full.host,
        7,
        snapshot,
        123,
        later,
    )
    assert (sharing.is_restricted, sharing.start_on_connect) == (True, True)
    assert (sharing.start_asked_by, list(sharing.members.all())) == ("member@example.com", [team.member.user])
    assert list(Checkout.objects.values_list()) == [
        (full.id, "https://example.com/a/b", "fix", "main", True, False, [])
    ]
    assert list(DriveWait.objects.values_list()) == [(full.id, now, later, token_id)]
    assert (fresh(plain).disk.size_gib, fresh(plain).sharing.is_restricted) == (20, False)
