"""The periodic sweeps and other Celery jobs.

Deadlines are in the database, so a lost or repeated task does no harm.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from celery import shared_task
from django.conf import settings
from django.core.cache import cache
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from common.errors import ApiError
from common.timelines import KEEP_FOR
from sandboxes.background import logging_failure, queue_for_worker
from sandboxes.commands.forced_ends import claim_commands_to_end, end_if_due
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.queue import advance_queue
from sandboxes.drives.models import Drive
from sandboxes.expiry import warnings
from sandboxes.fleet.models import HostLoad
from sandboxes.fleet.reconcile import reconcile_host
from sandboxes.git.clones import advance_clone
from sandboxes.hosts.placement import open_hosts
from sandboxes.image_jobs import runner
from sandboxes.image_jobs.endings import clear_up
from sandboxes.images import blobs, collection, delivery, uploads
from sandboxes.images.job_requests import run_job_soon
from sandboxes.images.models import HostImage
from sandboxes.lifecycle.admission import start_if_ready
from sandboxes.lifecycle.convergence import converge, converge_soon
from sandboxes.lifecycle.failed_starts import withdraw_if_abandoned
from sandboxes.lifecycle.models import FailedStart
from sandboxes.lifecycle.pausing import resume_after_restart
from sandboxes.lifecycle.transitions import TAKEOVER_AFTER, expire_if_due
from sandboxes.locks import locked
from sandboxes.models import (
    GONE,
    GONE_OR_GOING,
    Disk,
    DriveWait,
    Host,
    ImageJob,
    Pause,
    Run,
    Sandbox,
    Snapshot,
    State,
)
from sandboxes.overview.history import count_running
from sandboxes.overview.models import RunningCount
from sandboxes.previews.actions import delete_lapsed_grants
from sandboxes.setup.running import SETUP_WAIT_SECONDS, advance_setup
from sandboxes.snapshots.actions import abandon_expired_snapshots
from sandboxes.storage.erasure import erase_due
from sandboxes.tasks.files import forget_old_files
from sandboxes.tasks.models import Task
from sandboxes.tasks.runner import advance_task, advance_task_soon
from workspaces.auth.revocation import claim_review

logger = logging.getLogger(__name__)

HOST_TURN = timedelta(seconds=10)
RESTORE_TURN_SECONDS = 600


@shared_task
def sweep() -> None:
    _poll_hosts()
    expire_sandboxes()
    undo_abandoned_requests()
    for sandbox_id in [*advance_waiting(), *resume_after_restarts(), *claim_stalled_sandboxes()]:
        converge_soon(sandbox_id)
    _hand_over_waiting_work()
    for command_id in claim_commands_to_end():
        end_command.delay(str(command_id))
    if claim_review("previews"):
        review_previews.apply_async(queue=settings.SLOW_QUEUE)
    count_running()


@shared_task
def reconcile(host_id: int) -> None:
    """A conditional update gives a host to one worker at a time, however many beat processes are running."""
    if not _unclaimed_hosts().filter(id=host_id).update(busy_until=timezone.now() + HOST_TURN):
        return

    host = Host.objects.get(id=host_id)
    try:
        reconcile_host(host)
    except ApiError as error:
        why = error.message[:500]
        if Host.objects.filter(id=host_id).exclude(trouble=why).update(trouble=why):
            logger.warning("Host %s: %s", host, why)
    finally:
        Host.objects.filter(id=host_id).update(busy_until=None)


@shared_task
def start_queued(workspace_id: str) -> None:
    advance_queue(UUID(workspace_id))


@shared_task
def finish_transition(sandbox_id: str) -> None:
    with _warning_about(sandbox_id):
        converge(Sandbox.objects.get(id=sandbox_id))


@shared_task
def end_command(command_id: str) -> None:
    end_if_due(UUID(command_id))


@shared_task
def review_previews() -> None:
    delete_lapsed_grants()


@shared_task
def erase_storage() -> None:
    erase_due(Drive.objects.all())
    erase_due(Snapshot.objects.exclude(deleted_at=None))
    # These are the disks on a revoked host that has returned.
    erase_due(Disk.objects.filter(sandbox__state__in=GONE))
    for workspace_id in collection.workspaces_to_collect():
        collection.collect_soon(workspace_id)


@shared_task
def finish_setup(sandbox_id: str) -> None:
    with _warning_about(sandbox_id):
        advance_setup(advance_clone(Sandbox.objects.get(id=sandbox_id), wait_seconds=0), wait_seconds=0)


@shared_task
def warn_of_expiry() -> None:
    for sandbox_id in warnings.sandboxes_to_warn():
        with logging_failure(f"sandbox {sandbox_id}"):
            if warnings.warn(sandbox_id):
                warn_terminals.apply_async((str(sandbox_id),), expires=60)


@shared_task
def warn_terminals(sandbox_id: str) -> None:
    with _warning_about(sandbox_id):
        warnings.tell_terminals(Sandbox.objects.get(id=sandbox_id))


@shared_task
def email_expiry_warnings() -> None:
    warnings.send_emails()


@shared_task
def forget_old_samples() -> None:
    oldest = timezone.now() - KEEP_FOR
    RunningCount.objects.filter(at__lt=oldest).delete()
    HostLoad.objects.filter(at__lt=oldest).delete()
    FailedStart.objects.filter(hour__lt=oldest).delete()


@shared_task
def step_task(task_id: str) -> None:
    try:
        advance_task(UUID(task_id))
    except ApiError as error:
        logger.warning("Task %s: %s", task_id, error.message)


@shared_task
def run_image_job(job_id: str) -> None:
    runner.run_job(UUID(job_id))


@shared_task
def clear_up_image_job(job_id: str) -> None:
    """Also starts the sandboxes that waited for the job, which would otherwise wait for the sweep."""
    job = ImageJob.objects.get(id=job_id)
    for sandbox_id in job.disks.filter(is_for_build=False).values_list("pk", flat=True):
        queue_for_worker("start_from_new_image", sandbox_id, 10)
    try:
        delivery.prepare_rebuild(job)
    except ApiError as error:
        logger.info("The next build of %s has to unpack its base: %s", job, error.message)
    clear_up(job)


@shared_task
def start_from_new_image(sandbox_id: str) -> None:
    with _warning_about(sandbox_id):
        if start_if_ready(UUID(sandbox_id)):
            finish_transition(sandbox_id)
            sandbox = advance_clone(Sandbox.objects.get(id=sandbox_id), wait_seconds=SETUP_WAIT_SECONDS)
            advance_setup(sandbox, wait_seconds=SETUP_WAIT_SECONDS)


@shared_task
def collect_images(workspace_id: str) -> None:
    collection.collect(UUID(workspace_id))


@shared_task
def collect_all_images() -> None:
    """Also catches up on whatever a lost job would have cleared."""
    runner.forget_old_jobs()
    uploads.forget_abandoned()
    for job in ImageJob.objects.filter(ended_at__isnull=False, id__in=blobs.jobs_with_files()):
        clear_up(job)
    for workspace_id in {
        *blobs.workspaces_with_blobs(),
        *HostImage.objects.values_list("workspace", flat=True),
    }:
        collection.collect_soon(workspace_id)


@shared_task
def restore_images(host_id: str) -> None:
    """Every report asks for this until it is done, so a worker takes a turn of some minutes at it."""
    if cache.add(f"restoring-images:{host_id}", True, RESTORE_TURN_SECONDS):
        try:
            delivery.restore_images(Host.objects.get(id=host_id))
        except ApiError as error:
            logger.warning("Host %s still lacks an image: %s", host_id, error.message)


@shared_task
def forget_task_files() -> None:
    forget_old_files()


@contextmanager
def _warning_about(sandbox_id: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        logger.warning("Sandbox %s: %s", sandbox_id, error.message)


def _poll_hosts() -> None:
    # If the workers fall behind, the hosts that this round misses come first in the next.
    for host in _unclaimed_hosts().order_by(F("seen_at").asc(nulls_first=True)):
        # Unresponsive hosts use the slow queue, so waiting for them delays no renewal.
        queue = settings.SLOW_QUEUE if host.trouble else "celery"
        reconcile.apply_async((host.id,), queue=queue, expires=settings.SWEEP_SECONDS)


def _hand_over_waiting_work() -> None:
    queued = Command.objects.filter(state__in=UNFINISHED, is_paused=False).exclude(encrypted_spec="")
    for workspace_id in queued.values_list("workspace_id", flat=True).distinct():
        start_queued.apply_async((str(workspace_id),), expires=settings.SWEEP_SECONDS)

    cloning = Sandbox.objects.filter(checkout__needs_clone=True, state=State.RUNNING)
    live = Run.objects.filter(ended_at=None, sandbox__state=State.RUNNING, sandbox__setup__isnull=False)
    setting_up = live.exclude(sandbox__setup__done_in_run=F("id")).values_list("sandbox", flat=True)
    for sandbox_id in {*cloning.values_list("id", flat=True), *setting_up}:
        finish_setup.apply_async((str(sandbox_id),), expires=settings.SWEEP_SECONDS)

    free = Task.objects.filter(ended_at=None, busy_until__lte=timezone.now())
    for task_id in free.values_list("id", flat=True):
        advance_task_soon(task_id)

    for job_id in runner.due_jobs().values_list("id", flat=True):
        run_job_soon(job_id)


def _unclaimed_hosts() -> QuerySet[Host]:
    return Host.objects.exclude(address="").exclude(busy_until__gt=timezone.now())


def expire_sandboxes() -> None:
    due = Sandbox.objects.filter(expires_at__lte=timezone.now()).exclude(state__in=GONE_OR_GOING)
    for sandbox_id in due.values_list("id", flat=True):
        with logging_failure(f"sandbox {sandbox_id}"), locked(sandbox_id) as sandbox:
            expire_if_due(sandbox)


def undo_abandoned_requests() -> None:
    starts = Run.objects.filter(ended_at=None, started_at=None, stop_requested_at=None)
    for sandbox_id in starts.filter(abandon_at__lte=timezone.now()).values_list("sandbox_id", flat=True):
        with logging_failure(f"sandbox {sandbox_id}"):
            withdraw_if_abandoned(sandbox_id)

    abandon_expired_snapshots()
    half_made = Snapshot.objects.filter(is_ready=False, erase_at__lte=timezone.now(), host__trouble="")
    if half_made.exclude(host__address="").exists():
        erase_storage.apply_async(expires=settings.SWEEP_SECONDS)


def advance_waiting() -> list[UUID]:
    waiting = DriveWait.objects.order_by("since", "pk")
    begun = []
    for sandbox_id in waiting.values_list("pk", flat=True):
        with logging_failure(f"sandbox {sandbox_id}"):
            if start_if_ready(sandbox_id):
                begun.append(sandbox_id)
    return begun


def resume_after_restarts() -> list[UUID]:
    due = Pause.objects.filter(resumes_left__gt=0, sandbox__state=State.PAUSED)
    begun = []
    for sandbox_id in due.filter(run__host__in=open_hosts().filter(trouble="")).values_list("pk", flat=True):
        with logging_failure(f"sandbox {sandbox_id}"):
            if resume_after_restart(sandbox_id):
                begun.append(sandbox_id)
    return begun


def claim_stalled_sandboxes() -> list[UUID]:
    """Claims stalled sandboxes, so that only one sweep gets each. The claim also postpones the next attempt."""
    now = timezone.now()
    stalled = Sandbox.objects.filter(retry_at__lte=now)
    # Sandboxes on an unresponsive host are skipped, since they would only keep workers waiting.
    ids = stalled.filter(Q(disk__host__trouble="") | Q(disk__host__address="")).values_list("id", flat=True)
    return [pk for pk in ids if stalled.filter(id=pk).update(retry_at=now + TAKEOVER_AFTER)]
