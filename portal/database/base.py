"""Django's PostgreSQL backend, made to recover at once from a restart of the server.

The pool's own health check is not used, because it pauses after each dead connection, twice as long each time.
"""

import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool

# Connections go unchecked for this long after a successful check, because PostgreSQL cannot restart so quickly.
TRUSTED_SECONDS = 0.1


class DatabaseWrapper(base.DatabaseWrapper):
    pool: ConnectionPool | None
    checked_at = 0.0

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        if not (pool := self.pool) or time.monotonic() - DatabaseWrapper.checked_at < TRUSTED_SECONDS:
            return connection

        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # One dead connection means that the server restarted, so the pool's other connections are dead too.
            pool.putconn(connection)
            pool.check()
            return super().get_new_connection(conn_params)
        DatabaseWrapper.checked_at = time.monotonic()
        return connection
