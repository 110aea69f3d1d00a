"""Queues work for the workers. If the queue is down, the sweep finds the work a moment later."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from celery import current_app
from django.db import transaction
from kombu.exceptions import OperationalError

from common.errors import ApiError

logger = logging.getLogger(__name__)


def queue_for_worker(name: str, subject_id: UUID | int, seconds: int) -> None:
    transaction.on_commit(lambda: _send(name, subject_id, seconds))


def _send(name: str, subject_id: UUID | int, seconds: int) -> None:
    """Refers to the Celery job by name, since `sweeps` imports the actions that call this."""
    try:
        current_app.signature(f"sandboxes.sweeps.{name}", (str(subject_id),)).apply_async(
            expires=seconds, retry=False
        )
    except OperationalError as error:
        logger.warning("%s waits for the sweep, as the queue is down: %s", subject_id, error)


@contextmanager
def logging_failure(subject: str) -> Iterator[None]:
    """Logs an error so that one failing row does not stop a sweep. An unreachable host does stop the sweep."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ApiError) and error.code == "host_unreachable":
            raise
        logger.exception("Could not deal with %s", subject)
