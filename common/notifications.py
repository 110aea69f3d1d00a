"""Tells open pages that something in their workspace changed, so that they fetch it again.

A notification carries no data and may be lost: pages also refresh on a slow timer.
"""

import asyncio
import logging
import threading
import time
from uuid import UUID

from channels.layers import get_channel_layer
from django.db import transaction

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1


def group_of(workspace_id: UUID) -> str:
    return f"workspace.{workspace_id}"


def notify_pages(workspace_id: UUID) -> None:
    transaction.on_commit(lambda: _sender.add(workspace_id))


class _Sender:
    """Sends notifications from its own thread, so no request waits for Redis and a burst becomes one notification."""

    def __init__(self) -> None:
        self._due: set[UUID] = set()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def add(self, workspace_id: UUID) -> None:
        with self._changed:
            self._due.add(workspace_id)
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="notifications", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._due)
                # The pause lets the request that caused the change get its response first.
                time.sleep(_PAUSE_SECONDS)
                with self._changed:
                    due, self._due = self._due, set()
                runner.run(_send(due))


async def _send(workspace_ids: set[UUID]) -> None:
    try:
        for workspace_id in workspace_ids:
            await get_channel_layer().group_send(group_of(workspace_id), {"type": "changed"})
    except Exception as error:
        logger.warning("A notification was lost: %s", error)


_sender = _Sender()
