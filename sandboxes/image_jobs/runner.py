"""Claims a job for a worker, and watches over its process. If the worker dies, another takes the job up again."""

import multiprocessing
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from common.advisory_locks import lock_until_commit
from common.errors import ApiError
from common.notifications import notify_pages
from common.quantities import format_seconds
from sandboxes.image_jobs import job_process
from sandboxes.image_jobs.endings import clear_up, end_job
from sandboxes.images import job_logs
from sandboxes.images.job_requests import MAX_JOB_SECONDS
from sandboxes.images.work import actor_of
from sandboxes.models import GONE, Disk, ImageJob, ImageJobState

MAX_AT_ONCE, MAX_AT_ONCE_IN_A_WORKSPACE = 12, 4
MAX_ATTEMPTS = 3
TURN = timedelta(seconds=20)
WATCH_SECONDS = 1
KEPT = timedelta(days=30)

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([job_process.__name__])


def due_jobs() -> QuerySet[ImageJob]:
    return ImageJob.objects.filter(ended_at=None, busy_until__lte=timezone.now()).order_by("created_at")


def run_job(job_id: UUID) -> None:
    if not (job := _claim(job_id)):
        return
    if job.attempts > 1:
        clear_up(job)
    if job.attempts > MAX_ATTEMPTS:
        end_job(
            job.id,
            ImageJobState.FAILED,
            f"It was interrupted {MAX_ATTEMPTS} times. {job.reason}",
            code="unavailable",
        )
        return

    has_crashed = not _watch(job)
    if has_crashed and _ours(job).exists():
        reason = "It took too much memory or processor time, or Sandglass has a fault. The operator's log says which."
        end_job(job.id, ImageJobState.FAILED, reason, code="image_error")
    job.refresh_from_db()
    clear_up(job)


def forget_old_jobs() -> None:
    old = ImageJob.objects.filter(ended_at__lt=timezone.now() - KEPT)
    for job_id in old.values_list("id", flat=True):
        job_logs.log_path(job_id).unlink(missing_ok=True)
    with transaction.atomic():
        Disk.objects.filter(Q(image__isnull=False) | Q(sandbox__state__in=GONE), image_job__in=old).update(
            image_job=None
        )
        old.filter(disks=None).delete()


@transaction.atomic
def _claim(job_id: UUID) -> ImageJob | None:
    lock_until_commit("image jobs")
    job, now = due_jobs().filter(id=job_id).first(), timezone.now()
    running = list(
        ImageJob.objects.filter(ended_at=None, busy_until__gt=now).values_list("workspace", flat=True)
    )
    if (
        not job
        or len(running) >= MAX_AT_ONCE
        or running.count(job.workspace_id) >= MAX_AT_ONCE_IN_A_WORKSPACE
    ):
        return None

    claim = {"state": ImageJobState.RUNNING, "busy_until": now + TURN, "started_at": job.started_at or now}
    if not due_jobs().filter(id=job_id).update(attempts=F("attempts") + 1, **claim):
        return None
    notify_pages(job.workspace_id)
    job.refresh_from_db()
    return job


def _ours(job: ImageJob) -> QuerySet[ImageJob]:
    return ImageJob.objects.filter(id=job.id, attempts=job.attempts, ended_at=None)


def _watch(job: ImageJob) -> bool:
    """Returns whether the process ended by itself, and in order."""
    process = _PROCESSES.Process(target=job_process.main, args=(job.id,))
    process.start()
    try:
        while process.is_alive() and _may_go_on(job):
            connection.close()
            process.join(WATCH_SECONDS)
        if ImageJob.objects.filter(id=job.id, state=ImageJobState.SUCCEEDED).exists():
            # It has committed, and may still be queueing the work that follows.
            process.join(TURN.total_seconds())
    finally:
        process.kill()
        process.join()
    return process.exitcode == 0


def _may_go_on(job: ImageJob) -> bool:
    try:
        actor_of(job)
        if job.seconds > MAX_JOB_SECONDS:
            raise ApiError("image_error", f"It did not end within {format_seconds(MAX_JOB_SECONDS)}.")
    except ApiError as error:
        end_job(job.id, ImageJobState.FAILED, error.cause, code=error.code)
    return bool(_ours(job).update(busy_until=timezone.now() + TURN))
