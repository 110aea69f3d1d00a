"""Work that goes on outside a request. What cannot be handed to a worker now, the sweep finds a moment later."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from celery import current_app
from django.db import transaction
from kombu.exceptions import OperationalError

from common.errors import ApiError

logger = logging.getLogger(__name__)


def queue_for_worker(name: str, subject_id: UUID, seconds: int) -> None:
    transaction.on_commit(lambda: _send(name, subject_id, seconds))


def _send(name: str, subject_id: UUID, seconds: int) -> None:
    """By name, since the sweeps import the actions that call this."""
    try:
        current_app.signature(f"sandboxes.sweeps.{name}", (str(subject_id),)).apply_async(
            expires=seconds, retry=False
        )
    except OperationalError as error:
        logger.warning("%s waits for the sweep, as the queue is down: %s", subject_id, error)


@contextmanager
def logging_failure(subject: str) -> Iterator[None]:
    """One row that fails must not hold up the rest, but a host that has gone ends the round."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ApiError) and error.code == "host_unreachable":
            raise
        logger.exception("Could not deal with %s", subject)
