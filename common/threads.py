"""Lets asynchronous code use the database without blocking other sockets."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.db import OperationalError, connection

from common.errors import database_is_down

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# Channels would run all these calls on one shared thread, where one slow host would hold up every socket.
_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="socket")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `function` in a thread, then returns the database connection to the pool so an open socket holds none."""

    def call() -> T:
        try:
            return function(*args, **kwargs)
        except OperationalError as error:
            logger.error("The database failed: %s", error)
            raise database_is_down() from error
        finally:
            connection.close()

    return await sync_to_async(call, thread_sensitive=False, executor=_threads)()
