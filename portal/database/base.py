"""The pool's own health check pauses after each dead connection, for twice as long each time."""

from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool


class DatabaseWrapper(base.DatabaseWrapper):
    pool: ConnectionPool | None

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        if not (pool := self.pool):
            return connection

        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            # If one is dead, they all are.
            pool.putconn(connection)
            pool.check()
            return super().get_new_connection(conn_params)
        return connection
