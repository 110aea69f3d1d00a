"""Presets, sharing, profiles, changeable sandboxes and the samples behind the dashboards."""

import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0008_budgets_and_daily_totals"),
        ("sandboxes", "0010_only_listed_commands"),
        ("workspaces", "0008_team"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DeveloperLimits",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("email", models.CharField(blank=True, max_length=254)),
                ("max_running", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ExpiryEmail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("expires_at", models.DateTimeField()),
                ("is_claimed", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="FailedStart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("code", models.CharField(max_length=32)),
                ("person", models.CharField(max_length=254)),
                ("count", models.PositiveIntegerField()),
                ("latest_at", models.DateTimeField()),
                ("message", models.CharField(max_length=1000)),
            ],
        ),
        migrations.CreateModel(
            name="HostLoad",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("reports", models.PositiveIntegerField()),
                ("cpu_cores", models.FloatField()),
                ("memory_bytes", models.FloatField()),
                ("most_runs", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63)),
                ("description", models.CharField(blank=True, max_length=100)),
                ("options", models.JSONField(default=dict)),
                ("encrypted_options", models.TextField(blank=True)),
                ("on_start_line", models.TextField(blank=True)),
                ("saved_by", models.CharField(max_length=254)),
                ("saved_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="RunningCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("most", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="RunUse",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="use",
                        serialize=False,
                        to="sandboxes.run",
                    ),
                ),
                ("cpu_cores", models.FloatField()),
                ("memory_bytes", models.PositiveBigIntegerField()),
                ("peak_cpu_cores", models.FloatField()),
                ("peak_memory_bytes", models.PositiveBigIntegerField()),
                ("quiet_since", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Setup",
            fields=[
                (
                    "sandbox",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="setup",
                        serialize=False,
                        to="sandboxes.sandbox",
                    ),
                ),
                ("encrypted_on_start", models.TextField(blank=True)),
                ("on_start_line", models.TextField(blank=True)),
                ("needs_profile", models.BooleanField(default=False)),
                ("dotfiles_url", models.CharField(blank=True, max_length=500)),
                ("done_in_run", models.UUIDField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="TerminalShare",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("run_id", models.UUIDField()),
                ("terminal_id", models.UUIDField()),
                ("may_type", models.BooleanField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["created_at"],
            },
        ),
        migrations.AddField(
            model_name="checkout",
            name="submodules",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="disk",
            name="size_before_gib",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="drive",
            name="size_before_gib",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="sampled_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="warm_pool",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="run",
            name="from_warm_pool",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="sandbox",
            name="expiry_warnings",
            field=models.PositiveSmallIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="sandbox",
            name="needs_restart",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="sandbox",
            name="on_expiry",
            field=models.CharField(
                choices=[("delete", "Delete its files"), ("snapshot", "Save a snapshot")],
                db_default="delete",
                default="delete",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="workspacepolicy",
            name="max_ttl_seconds",
            field=models.PositiveIntegerField(default=28800),
        ),
        migrations.AddField(
            model_name="workspacepolicy",
            name="presets_only",
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["host", "created_at"], name="runs_by_time"),
        ),
        migrations.AddField(
            model_name="developerlimits",
            name="largest_size",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="sandboxes.size"
            ),
        ),
        migrations.AddField(
            model_name="developerlimits",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="expiryemail",
            name="sandbox",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sandboxes.sandbox"
            ),
        ),
        migrations.AddField(
            model_name="expiryemail",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="failedstart",
            name="sandbox",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sandboxes.sandbox",
            ),
        ),
        migrations.AddField(
            model_name="failedstart",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="hostload",
            name="host",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sandboxes.host",
            ),
        ),
        migrations.AddField(
            model_name="preset",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="presets",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="runningcount",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="terminalshare",
            name="colleague",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="terminalshare",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="terminalshare",
            name="sandbox",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="terminal_shares",
                to="sandboxes.sandbox",
            ),
        ),
        migrations.AddConstraint(
            model_name="developerlimits",
            constraint=models.UniqueConstraint(fields=("workspace", "email"), name="one_limit_per_developer"),
        ),
        migrations.AddConstraint(
            model_name="failedstart",
            constraint=models.UniqueConstraint(
                fields=("workspace", "hour", "code", "person"), name="one_failure_per_hour"
            ),
        ),
        migrations.AddConstraint(
            model_name="hostload",
            constraint=models.UniqueConstraint(fields=("host", "at"), name="one_load_per_time"),
        ),
        migrations.AddConstraint(
            model_name="preset",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="one_preset_per_name"),
        ),
        migrations.AddConstraint(
            model_name="runningcount",
            constraint=models.UniqueConstraint(fields=("workspace", "at"), name="one_count_per_time"),
        ),
        migrations.AddConstraint(
            model_name="terminalshare",
            constraint=models.UniqueConstraint(
                fields=("terminal_id", "colleague"), name="one_share_per_colleague"
            ),
        ),
    ]
