"""Brings the database up to date, one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from portal.installation import Problem


@contextmanager
def migration_lock() -> Iterator[None]:
    """Holds a database-wide lock, because several portals may start at once.

    The lock belongs to a transaction on a second connection. A session-level lock would stay behind in a
    pooler such as PgBouncer, which lends that session to other clients.
    """
    with psycopg.connect(**connection.get_connection_params()) as holder:
        holder.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        holder.execute("SELECT pg_advisory_xact_lock(hashtext('sandglass.bootstrap'))")
        yield


def migrate() -> None:
    loader = MigrationLoader(connection)
    if unknown := set(loader.applied_migrations) - set(loader.disk_migrations):
        raise Problem(f"The database has {'.'.join(min(unknown))}, from a newer Sandglass. Upgrade this one.")

    call_command("migrate", verbosity=0, interactive=False)
