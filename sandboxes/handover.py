"""Hands work to a worker now. If that fails, the sweep finds it a moment later."""

import logging
from uuid import UUID

from celery import current_app
from kombu.exceptions import OperationalError

from sandboxes.transitions import TAKEOVER_AFTER

logger = logging.getLogger(__name__)

# What can wait on a host for minutes must not keep leases from being renewed.
SLOW_QUEUE = "transitions"


def converge_soon(sandbox_id: UUID) -> None:
    _hand_over("finish_transition", sandbox_id, TAKEOVER_AFTER.seconds)


def advance_task_soon(task_id: UUID) -> None:
    _hand_over("step_task", task_id, 2)


def _hand_over(name: str, subject_id: UUID, seconds: int) -> None:
    """By name, since the sweeps import the actions that call this."""
    try:
        current_app.signature(f"sandboxes.sweeps.{name}", (str(subject_id),)).apply_async(
            queue=SLOW_QUEUE, expires=seconds, retry=False
        )
    except OperationalError as error:
        logger.warning("%s waits for the sweep, as the queue is down: %s", subject_id, error)
