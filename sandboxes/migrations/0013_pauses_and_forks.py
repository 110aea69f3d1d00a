import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sandboxes", "0012_images"),
        ("workspaces", "0008_team"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "sandbox",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="pause",
                        serialize=False,
                        to="sandboxes.sandbox",
                    ),
                ),
                ("idle_seconds", models.PositiveIntegerField(default=0)),
                ("memory_bytes", models.PositiveBigIntegerField(default=0)),
                ("frozen_mib", models.PositiveIntegerField(default=0)),
                ("frozen_because", models.CharField(blank=True, max_length=500)),
                ("resumes_left", models.PositiveSmallIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="command",
            name="is_paused",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="booted_in",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="memory_from",
            field=models.CharField(
                blank=True,
                choices=[("pause", "Pause"), ("snapshot", "Snapshot"), ("fork", "Fork")],
                db_default="",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="memory_note",
            field=models.CharField(blank=True, db_default="", max_length=1000),
        ),
        migrations.AddField(
            model_name="sandbox",
            name="forked_from",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="forks",
                to="sandboxes.sandbox",
            ),
        ),
        migrations.AddField(
            model_name="sandbox",
            name="on_idle",
            field=models.CharField(
                choices=[("stop", "Stop it"), ("pause", "Pause it")],
                db_default="stop",
                default="stop",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="commands",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="snapshot",
            name="memory_bytes",
            field=models.PositiveBigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="workspacepolicy",
            name="max_frozen_gib",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="undo_to",
            field=models.CharField(
                blank=True,
                choices=[
                    ("starting", "Starting"),
                    ("running", "Running"),
                    ("pausing", "Pausing"),
                    ("paused", "Paused"),
                    ("stopping", "Stopping"),
                    ("stopped", "Stopped"),
                    ("failed", "Failed"),
                    ("deleting", "Deleting"),
                    ("deleted", "Deleted"),
                    ("expired", "Expired"),
                ],
                db_default="",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="sandbox",
            name="state",
            field=models.CharField(
                choices=[
                    ("starting", "Starting"),
                    ("running", "Running"),
                    ("pausing", "Pausing"),
                    ("paused", "Paused"),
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
        migrations.AlterField(
            model_name="sandbox",
            name="wanted",
            field=models.CharField(
                choices=[
                    ("starting", "Starting"),
                    ("running", "Running"),
                    ("pausing", "Pausing"),
                    ("paused", "Paused"),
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
        migrations.AddIndex(
            model_name="sandbox",
            index=models.Index(
                condition=models.Q(("forked_from__isnull", False)), fields=["forked_from"], name="forks"
            ),
        ),
        migrations.AddField(
            model_name="pause",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="sandboxes.run",
            ),
        ),
        migrations.AddIndex(
            model_name="pause",
            index=models.Index(
                condition=models.Q(("frozen_mib__gt", 0)), fields=["sandbox"], name="frozen_sandboxes"
            ),
        ),
        migrations.AddIndex(
            model_name="pause",
            index=models.Index(
                condition=models.Q(("resumes_left__gt", 0)), fields=["sandbox"], name="sandboxes_to_resume"
            ),
        ),
    ]
