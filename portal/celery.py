"""The Celery application, and the schedule of periodic sweeps."""

import os
import sys
from typing import Any

from celery import Celery, Task

from portal.installation import Installation

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
# `up` has run Django's checks once for all of its processes.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

# The interval of each sweep, in seconds.
SWEEPS = {
    "sandboxes.sweeps.sweep": 2,
    "sandboxes.sweeps.erase_storage": 30,
    "sandboxes.sweeps.forget_task_files": 3600,
    "sandboxes.sweeps.collect_all_images": 3600,
    "sandboxes.sweeps.warn_of_expiry": 2,
    "sandboxes.sweeps.email_expiry_warnings": 10,
    "sandboxes.sweeps.forget_old_samples": 3600,
    "workspaces.sweeps.sweep_webhooks": 2,
    "workspaces.sweeps.forget_expired": 3600,
    "billing.sweeps.sweep": 60,
    "billing.sweeps.charge_storage": 60,
    "billing.sweeps.check_spending": 60,
    "billing.sweeps.email_alerts": 30,
    "billing.sweeps.email_closed_statements": 300,
    "portal.sweeps.confirm_key": 5,
}
# These tasks contact the outside world. A restored standby leaves that to the original until it takes over.
_NOT_ON_STANDBY = {
    "workspaces.sweeps.sweep_webhooks",
    "workspaces.sweeps.deliver",
    "sandboxes.sweeps.run_image_job",
    "sandboxes.sweeps.email_expiry_warnings",
    "billing.sweeps.email_alerts",
    "billing.sweeps.email_closed_statements",
}


class StandbyAwareTask(Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.name in _NOT_ON_STANDBY and Installation.from_environment().standby_marker.exists():
            return None
        return super().__call__(*args, **kwargs)


# Celery puts the working directory first on the import path, so a command run by root could import code from there.
_import_path = sys.path.copy()
app = Celery("sandglass", task_cls=StandbyAwareTask)
sys.path[:] = _import_path

app.config_from_object("django.conf:settings", namespace="CELERY")
# A task is a feature of the product, so Celery's tasks live in modules named `sweeps` and not `tasks`.
app.autodiscover_tasks(related_name="sweeps")
app.set_default()

# A sweep that is still queued when the next is due is dropped, so none pile up while the workers are down.
app.conf.beat_schedule = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in SWEEPS.items()
}
