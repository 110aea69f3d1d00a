"""The Celery application, and the sweeps that beat sends."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# `up` has run Django's checks once for all of its processes.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

# The seconds between two of each.
SWEEPS = {
    "sandboxes.sweeps.sweep": 2,
    "sandboxes.sweeps.erase_storage": 30,
    "sandboxes.sweeps.forget_task_files": 3600,
    "workspaces.sweeps.sweep_webhooks": 2,
    "workspaces.sweeps.forget_expired": 3600,
    "billing.sweeps.sweep": 60,
    "billing.sweeps.charge_storage": 60,
    "billing.sweeps.email_alerts": 30,
}

app = Celery("sandglass")
app.config_from_object("django.conf:settings", namespace="CELERY")
# "Task" is a word of the product's, so the modules of Celery's tasks go by another.
app.autodiscover_tasks(related_name="sweeps")
app.set_default()

# A sweep that waited out its turn is dropped, so none pile up while the workers are down.
app.conf.beat_schedule = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in SWEEPS.items()
}
