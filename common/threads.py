"""Lets asynchronous code use the database without blocking other sockets."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.db import OperationalError, connection

from common.errors import database_is_down

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# Channels would run all these calls on one shared thread, where one slow query would hold up every socket.
_threads = ThreadPoolExecutor(max_workers=16, thread_name_prefix="socket")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `function` in a shared thread. It may use the database and Redis, but must not wait for a host."""
    call = partial(contextvars.copy_context().run, _call, partial(function, *args, **kwargs))
    return await asyncio.get_running_loop().run_in_executor(_threads, call)


async def in_own_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a function that may wait for a host. However long that takes, it delays nobody else."""
    thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="waiting")
    try:
        call = partial(_call, partial(function, *args, **kwargs))
        return await sync_to_async(call, thread_sensitive=False, executor=thread)()
    finally:
        thread.shutdown(wait=False)


def _call(function: Callable[[], T]) -> T:
    """Returns the database connection to the pool afterwards, so that an open socket holds none."""
    try:
        return function()
    except OperationalError as error:
        logger.error("The database failed: %s", error)
        raise database_is_down() from error
    finally:
        connection.close()
