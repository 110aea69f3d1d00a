"""Moves a sandbox's disk, sharing, checkout and wait for drives into tables of their own."""

import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

_MOVED = [
    *("disk_gib", "host", "snapshot", "used_bytes", "erase_at"),
    *("is_limited", "only", "start_on_connect", "start_asked_by"),
    *("repo_url", "branch", "base_branch", "may_push", "needs_clone"),
    *("waiting_since", "waiting_until", "waiting_token_id"),
]

# PostgreSQL alters no table whose foreign keys have checks pending, so each script ends by running them.
_COPY = """
INSERT INTO sandboxes_disk (sandbox_id, host_id, size_gib, snapshot_id, used_bytes, erase_at)
SELECT id, host_id, disk_gib, snapshot_id, used_bytes, erase_at FROM sandboxes_sandbox;

INSERT INTO sandboxes_sharing (sandbox_id, is_restricted, start_on_connect, start_asked_by)
SELECT id, is_limited, start_on_connect, start_asked_by FROM sandboxes_sandbox;

INSERT INTO sandboxes_sharing_members (sharing_id, user_id)
SELECT sandbox_id, user_id FROM sandboxes_sandbox_only;

INSERT INTO sandboxes_checkout (sandbox_id, repo_url, branch, base_branch, may_push, needs_clone)
SELECT id, repo_url, branch, base_branch, may_push, needs_clone FROM sandboxes_sandbox WHERE repo_url <> '';

INSERT INTO sandboxes_drivewait (sandbox_id, since, until, token_id)
SELECT id, waiting_since, waiting_until, waiting_token_id FROM sandboxes_sandbox WHERE waiting_since IS NOT NULL;

SET CONSTRAINTS ALL IMMEDIATE;
"""

_COPY_BACK = """
UPDATE sandboxes_sandbox SET (host_id, disk_gib, snapshot_id, used_bytes, erase_at)
    = (d.host_id, d.size_gib, d.snapshot_id, d.used_bytes, d.erase_at)
FROM sandboxes_disk d WHERE d.sandbox_id = id;

UPDATE sandboxes_sandbox SET (is_limited, start_on_connect, start_asked_by)
    = (s.is_restricted, s.start_on_connect, s.start_asked_by)
FROM sandboxes_sharing s WHERE s.sandbox_id = id;

INSERT INTO sandboxes_sandbox_only (sandbox_id, user_id)
SELECT sharing_id, user_id FROM sandboxes_sharing_members;

UPDATE sandboxes_sandbox SET (repo_url, branch, base_branch, may_push, needs_clone)
    = (c.repo_url, c.branch, c.base_branch, c.may_push, c.needs_clone)
FROM sandboxes_checkout c WHERE c.sandbox_id = id;

UPDATE sandboxes_sandbox SET (waiting_since, waiting_until, waiting_token_id) = (w.since, w.until, w.token_id)
FROM sandboxes_drivewait w WHERE w.sandbox_id = id;

SET CONSTRAINTS ALL IMMEDIATE;
"""


def _key(name: str) -> tuple[str, models.Field]:
    field: models.Field = models.OneToOneField(
        "sandboxes.sandbox", models.CASCADE, primary_key=True, related_name=name, serialize=False
    )
    return "sandbox", field


class Migration(migrations.Migration):
    dependencies = [
        ("sandboxes", "0007_plain_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            "Disk",
            [
                _key("disk"),
                ("host", models.ForeignKey("sandboxes.host", models.PROTECT, related_name="+")),
                ("size_gib", models.PositiveIntegerField()),
                (
                    "snapshot",
                    models.ForeignKey("sandboxes.snapshot", models.PROTECT, null=True, related_name="disks"),
                ),
                ("used_bytes", models.PositiveBigIntegerField(default=0)),
                ("erase_at", models.DateTimeField(null=True)),
            ],
            options={"base_manager_name": "objects"},
        ),
        migrations.CreateModel(
            "Sharing",
            [
                _key("sharing"),
                ("is_restricted", models.BooleanField(default=False)),
                ("members", models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="+")),
                ("start_on_connect", models.BooleanField(default=False)),
                ("start_asked_by", models.CharField(blank=True, max_length=254)),
            ],
        ),
        migrations.CreateModel(
            "Checkout",
            [
                _key("checkout"),
                ("repo_url", models.CharField(max_length=500)),
                ("branch", models.CharField(max_length=200)),
                ("base_branch", models.CharField(blank=True, max_length=200)),
                ("may_push", models.BooleanField()),
                ("needs_clone", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            "DriveWait",
            [
                _key("drive_wait"),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                ("until", models.DateTimeField()),
                ("token_id", models.UUIDField(null=True)),
            ],
        ),
        migrations.AddIndex(
            "disk",
            models.Index(
                fields=["erase_at"], condition=models.Q(erase_at__isnull=False), name="disks_to_erase"
            ),
        ),
        migrations.AddIndex(
            "checkout",
            models.Index(fields=["sandbox"], condition=models.Q(needs_clone=True), name="checkouts_to_clone"),
        ),
        # These two have no default, so going back adds them empty and fills them afterwards.
        migrations.AlterField("sandbox", "disk_gib", models.PositiveIntegerField(null=True)),
        migrations.AlterField(
            "sandbox",
            "host",
            models.ForeignKey("sandboxes.host", models.PROTECT, null=True, related_name="+"),
        ),
        migrations.RunSQL(_COPY, _COPY_BACK),
        *(
            migrations.RemoveIndex("sandbox", name)
            for name in ("waiting_sandboxes", "sandboxes_to_clone", "sandboxes_to_erase")
        ),
        *(migrations.RemoveField("sandbox", name) for name in _MOVED),
    ]
