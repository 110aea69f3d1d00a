"""Takes the test database back to an earlier migration, with its rows."""

from contextlib import contextmanager

from django.db import connection
from django.db.migrations.executor import MigrationExecutor


@contextmanager
def migrated_back(app, name):
    """Gives the models as they were after that migration, and migrates forwards again afterwards."""
    try:
        yield MigrationExecutor(connection).migrate([(app, name)]).apps
    finally:
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
