"""The lock under which every change to a sandbox is made."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import transaction

from sandboxes.models import Sandbox


@contextmanager
def locked(sandbox_id: UUID) -> Iterator[Sandbox]:
    with transaction.atomic():
        # A join here would return rows from before the wait for the lock, so the run is fetched afterwards.
        yield Sandbox.objects.select_for_update(no_key=True).get(id=sandbox_id)
