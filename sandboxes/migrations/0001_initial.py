import uuid

import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import sandboxes.models.sandboxes


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("billing", "0002_ledger_rules"),
        ("workspaces", "0002_append_only"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Host",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=63, unique=True)),
                ("address", models.CharField(blank=True, max_length=255)),
                ("sealed_credentials", models.TextField(blank=True)),
                ("is_draining", models.BooleanField(default=False)),
                ("busy_until", models.DateTimeField(null=True)),
                ("trouble", models.CharField(blank=True, max_length=500)),
                ("identity", models.CharField(blank=True, max_length=64)),
                (
                    "isolation",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("microvm", "microVM"),
                            ("emulated-microvm", "Emulated microVM"),
                            ("gvisor", "gVisor"),
                        ],
                        max_length=32,
                    ),
                ),
                ("region", models.CharField(default="local", max_length=63)),
                ("cores", models.PositiveIntegerField(default=0)),
                ("memory_mib", models.PositiveIntegerField(default=0)),
                ("accepting", models.BooleanField(default=False)),
                ("disk_is_low", models.BooleanField(default=False)),
                ("seen_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="JoinToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=63, unique=True)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("sealed", models.TextField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Rules",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="rules",
                        serialize=False,
                        to="workspaces.workspace",
                    ),
                ),
                ("max_running", models.PositiveIntegerField(null=True)),
                ("max_commands", models.PositiveIntegerField(null=True)),
                ("storage_quota_gib", models.PositiveIntegerField(help_text="Null for none.", null=True)),
                ("network", models.JSONField(default=sandboxes.models.sandboxes.open_network)),
                ("network_enforced", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Size",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=63, unique=True)),
                ("vcpus", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField()),
                ("is_default", models.BooleanField(default=False)),
                ("is_offered", models.BooleanField(default=True)),
            ],
            options={
                "ordering": ["vcpus", "memory_mib"],
            },
        ),
        migrations.CreateModel(
            name="Drive",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("labels", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("used_bytes", models.PositiveBigIntegerField(default=0)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("deleted_at", models.DateTimeField(null=True)),
                ("erase_at", models.DateTimeField(db_index=True, null=True)),
                ("region", models.CharField(max_length=63)),
                ("size_gib", models.PositiveIntegerField()),
                ("is_initialized", models.BooleanField(default=False)),
                (
                    "token",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="workspaces.apitoken",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="%(class)ss",
                        to="workspaces.workspace",
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="%(class)ss",
                        to="sandboxes.host",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Repository",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("url", models.CharField(max_length=500)),
                (
                    "forge",
                    models.CharField(
                        choices=[("github", "GitHub"), ("gitea", "Gitea")],
                        help_text="Whose API it has for pull requests.",
                        max_length=16,
                    ),
                ),
                ("is_writable", models.BooleanField()),
                ("uses_app", models.BooleanField()),
                ("sealed_credential", models.TextField()),
                ("creator_email", models.CharField(max_length=254)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="repositories",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Comment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pull_request", models.PositiveIntegerField()),
                ("remote_id", models.PositiveBigIntegerField(null=True)),
                (
                    "repository",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comments",
                        to="sandboxes.repository",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("vcpus", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("stop_requested_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "hold",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="billing.hold"
                    ),
                ),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="sandboxes.host",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(max_length=255)),
                ("read_only", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                ("read_bytes", models.PositiveBigIntegerField(default=0)),
                ("written_bytes", models.PositiveBigIntegerField(default=0)),
                ("charged_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "drive",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attachments",
                        to="sandboxes.drive",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attachments",
                        to="sandboxes.run",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Sandbox",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("idempotency_digest", models.CharField(blank=True, max_length=64)),
                ("request_digest", models.CharField(blank=True, max_length=64)),
                ("disk_gib", models.PositiveIntegerField()),
                (
                    "isolation",
                    models.CharField(
                        choices=[
                            ("microvm", "microVM"),
                            ("emulated-microvm", "Emulated microVM"),
                            ("gvisor", "gVisor"),
                        ],
                        max_length=32,
                    ),
                ),
                ("is_persistent", models.BooleanField(default=False)),
                ("used_bytes", models.PositiveBigIntegerField(default=0)),
                ("labels", models.JSONField(default=dict)),
                ("is_limited", models.BooleanField(default=False)),
                ("start_on_connect", models.BooleanField(default=False)),
                ("start_asked_by", models.CharField(blank=True, max_length=254)),
                ("network", models.JSONField(null=True)),
                ("sealed_env", models.TextField(blank=True)),
                ("idle_stop_seconds", models.PositiveIntegerField(null=True)),
                ("run_limit_seconds", models.PositiveIntegerField(null=True)),
                ("repo_url", models.CharField(blank=True, max_length=500)),
                ("branch", models.CharField(blank=True, max_length=200)),
                ("base_branch", models.CharField(blank=True, max_length=200)),
                ("may_push", models.BooleanField(default=False)),
                ("needs_clone", models.BooleanField(default=False)),
                (
                    "wanted",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("expired", "Expired"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("expired", "Expired"),
                        ],
                        max_length=16,
                    ),
                ),
                ("reason", models.CharField(max_length=1000)),
                ("retry_at", models.DateTimeField(null=True)),
                ("waiting_since", models.DateTimeField(null=True)),
                ("waiting_until", models.DateTimeField(null=True)),
                ("waiting_token_id", models.UUIDField(null=True)),
                ("refusal_code", models.CharField(blank=True, max_length=32)),
                ("ttl_seconds", models.PositiveIntegerField()),
                ("first_started_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
                ("erase_at", models.DateTimeField(null=True)),
                ("ended_seconds", models.PositiveBigIntegerField(default=0)),
                ("ended_cost", models.PositiveBigIntegerField(default=0)),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="sandboxes.host"
                    ),
                ),
                ("only", models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL)),
                (
                    "run",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="sandboxes.run",
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="workspaces.apitoken",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sandboxes",
                        to="workspaces.workspace",
                    ),
                ),
                (
                    "size",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="sandboxes.size"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="sandbox",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="runs", to="sandboxes.sandbox"
            ),
        ),
        migrations.CreateModel(
            name="Mount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", models.CharField(max_length=255)),
                ("read_only", models.BooleanField()),
                (
                    "drive",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="mounts",
                        to="sandboxes.drive",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mounts",
                        to="sandboxes.sandbox",
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.CreateModel(
            name="Command",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("creator_email", models.CharField(max_length=254)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("line", models.TextField(help_text="The command as one would type it.")),
                (
                    "kind",
                    models.CharField(
                        choices=[("command", "Command"), ("terminal", "Terminal"), ("private", "Private")],
                        default="command",
                        max_length=16,
                    ),
                ),
                ("sealed_spec", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("exited", "Exited"),
                            ("timed_out", "Timed out"),
                            ("killed", "Killed"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="running",
                        max_length=16,
                    ),
                ),
                ("exit_code", models.SmallIntegerField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("output_bytes", models.PositiveBigIntegerField(null=True)),
                (
                    "creator",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="commands",
                        to="sandboxes.run",
                    ),
                ),
                (
                    "sandbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="commands",
                        to="sandboxes.sandbox",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63)),
                ("creator_email", models.CharField(max_length=254)),
                ("labels", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("used_bytes", models.PositiveBigIntegerField(default=0)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("deleted_at", models.DateTimeField(null=True)),
                ("erase_at", models.DateTimeField(db_index=True, null=True)),
                ("is_ready", models.BooleanField(default=False)),
                ("disk_gib", models.PositiveIntegerField()),
                ("setup_seconds", models.FloatField()),
                ("start_seconds", models.FloatField(null=True)),
                (
                    "host",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="%(class)ss",
                        to="sandboxes.host",
                    ),
                ),
                (
                    "size",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="sandboxes.size"
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="sandboxes.sandbox"
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="workspaces.apitoken",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="%(class)ss",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="sandbox",
            name="snapshot",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sandboxes",
                to="sandboxes.snapshot",
            ),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("title", models.CharField(max_length=200)),
                ("line", models.TextField()),
                ("prompt", models.TextField(blank=True)),
                ("wants_pull_request", models.BooleanField()),
                ("time_limit_seconds", models.PositiveIntegerField()),
                ("spend_limit", models.PositiveBigIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("saving", "Saving"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="starting",
                        max_length=16,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=2000)),
                ("busy_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("cancelled_by", models.CharField(blank=True, max_length=254)),
                ("command_id", models.UUIDField(null=True)),
                ("exit_code", models.SmallIntegerField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("is_pushed", models.BooleanField(default=False)),
                ("pull_request_url", models.CharField(blank=True, max_length=1000)),
                ("log", models.FileField(blank=True, upload_to="")),
                ("patch", models.FileField(blank=True, upload_to="")),
                (
                    "sandbox",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="task",
                        to="sandboxes.sandbox",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="drive",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at", None)),
                fields=("workspace", "name"),
                name="one_drive_per_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="repository",
            constraint=models.UniqueConstraint(
                models.F("workspace"),
                django.db.models.functions.text.Lower("url"),
                name="one_repository_per_url",
            ),
        ),
        migrations.AddConstraint(
            model_name="comment",
            constraint=models.UniqueConstraint(
                fields=("repository", "pull_request"), name="one_comment_per_pull_request"
            ),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None), ("read_only", False)),
                fields=("drive",),
                name="one_writer_per_drive",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("ended_at", None)), fields=["host"], name="live_runs"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("sandbox",), name="one_live_run_per_sandbox"
            ),
        ),
        migrations.AddIndex(
            model_name="command",
            index=models.Index(fields=["sandbox", "-created_at"], name="commands_by_time"),
        ),
        migrations.AddIndex(
            model_name="command",
            index=models.Index(
                condition=models.Q(("state__in", ("queued", "running"))),
                fields=["workspace"],
                name="unfinished_commands",
            ),
        ),
        migrations.AddIndex(
            model_name="command",
            index=models.Index(
                condition=models.Q(("kind", "command"), _negated=True),
                fields=["ended_at"],
                name="commands_to_forget",
            ),
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted_at", None)),
                fields=("workspace", "name"),
                name="one_snapshot_per_name",
            ),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(fields=["workspace", "-created_at"], name="sandboxes_by_time"),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("waiting_since__isnull", False)),
                fields=["waiting_since"],
                name="waiting_sandboxes",
            ),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("needs_clone", True)), fields=["state"], name="sandboxes_to_clone"
            ),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("erase_at__isnull", False)),
                fields=["erase_at"],
                name="sandboxes_to_erase",
            ),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("state__in", ("deleted", "expired")), _negated=True),
                fields=["expires_at"],
                name="sandboxes_to_expire",
            ),
        ),
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("retry_at__isnull", False)),
                fields=["retry_at"],
                name="sandboxes_in_transition",
            ),
        ),
        migrations.AddConstraint(
            model_name="sandbox",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ("deleted", "expired")), _negated=True),
                fields=("workspace", "name"),
                name="one_sandbox_per_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="sandbox",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_digest", ""), _negated=True),
                fields=("workspace", "idempotency_digest"),
                name="one_sandbox_per_idempotency_key",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["busy_until"], name="unfinished_tasks"
            ),
        ),
    ]
