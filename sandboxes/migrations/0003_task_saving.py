"""What tasks need to save work and retry pull requests. It also masks the secrets in stored tasks."""

import re
from typing import Any

import django.apps.registry
from django.db import migrations, models

from common.encryption import decrypt, encrypt
from common.errors import ApiError


def mask_tasks(apps: django.apps.registry.Apps, _: Any) -> None:
    """A deleted sandbox no longer has its variables, so only tokens can be found in its task."""
    for task in apps.get_model("sandboxes", "Task").objects.select_related("sandbox").iterator():
        if task.ended_at is None:
            task.sealed_invocation = encrypt([task.line, task.prompt])
        try:
            variables = decrypt(task.sandbox.sealed_env)
        except ApiError:
            # It has none, or they were stored under another secret key.
            variables = {}
        task.line, task.prompt = _masked(task.line, variables), _masked(task.prompt, variables)
        task.save(update_fields=["sealed_invocation", "line", "prompt"])


def _masked(text: str, variables: dict[str, str]) -> str:
    for name, value in sorted(variables.items(), key=lambda variable: -len(variable[1])):
        if len(value) >= 8:
            text = text.replace(value, f"${name}")
    return re.sub("sgl_[0-9a-f]{48}", "sgl_…", text).encode(errors="replace").decode()


def recognise_ghe_com(apps: django.apps.registry.Apps, _: Any) -> None:
    repositories = apps.get_model("sandboxes", "Repository").objects
    repositories.filter(url__regex=r"^https://[a-z0-9-]+\.ghe\.com/").update(forge="github")


class Migration(migrations.Migration):
    dependencies = [
        ("common", "0001_initial"),
        ("sandboxes", "0002_withdrawn_requests"),
    ]

    operations = [
        migrations.AddField(
            model_name="repository",
            name="may_change_workflows",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="task",
            name="pull_request_attempts",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="task",
            name="retry_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="sealed_invocation",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="task",
            name="unsaved_work",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.RunPython(mask_tasks, migrations.RunPython.noop),
        migrations.RunPython(recognise_ghe_com, migrations.RunPython.noop),
    ]
