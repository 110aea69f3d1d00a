"""The process in which one job runs.

A job reads strangers' files, and a pattern in one can keep Python busy for ever. In a process of its own it holds
up no other work, has limits, and can be killed. A fork server imports this module once, so a job starts at once.
"""

import logging
import multiprocessing
import os
import resource
import threading
from uuid import UUID

import django
from django.apps import apps

if not apps.apps_ready:
    django.setup()

from sandboxes.image_jobs.making import attempt_job

MAX_PROCESSOR_SECONDS = 1800
MAX_MEMORY_BYTES = 4 * 2**30

logger = logging.getLogger(__name__)


def main(job_id: UUID) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_PROCESSOR_SECONDS, MAX_PROCESSOR_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    os.umask(0o077)
    os.nice(5)
    threading.Thread(target=_end_with_worker, daemon=True).start()
    try:
        attempt_job(job_id)
    except Exception:
        logger.exception("The image job %s failed", job_id)
        os._exit(1)
    # A normal exit would wait for the threads of the database's pool.
    os._exit(0)


def _end_with_worker() -> None:
    if worker := multiprocessing.parent_process():
        worker.join()
        os._exit(1)
