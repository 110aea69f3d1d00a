"""The Celery application, and the sweeps that beat sends."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# `up` has run Django's checks once for all of its processes.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

_SECONDS_BETWEEN = {
    "sandboxes.tasks.sweep": 2,
    "sandboxes.tasks.erase_storage": 30,
    "workspaces.tasks.sweep_webhooks": 2,
    "workspaces.tasks.forget_expired": 3600,
    "billing.tasks.sweep": 60,
    "billing.tasks.charge_storage": 60,
    "billing.tasks.email_alerts": 30,
}

app = Celery("sandglass")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()

# A sweep that waited out its turn is dropped, so none pile up while the workers are down.
app.conf.beat_schedule = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in _SECONDS_BETWEEN.items()
}
