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


@contextmanager
def locked_again(known: Sandbox) -> Iterator[Sandbox]:
    """Yields `known` itself if its row has not changed, so that the run and the parts it has loaded are not read again.

    A run's start, stop and end each change the row. A change to a part, or the renewal of a hold, does not.
    """
    with locked(known.id) as current:
        columns = (field.attname for field in Sandbox._meta.concrete_fields)
        yield known if all(getattr(known, name) == getattr(current, name) for name in columns) else current
