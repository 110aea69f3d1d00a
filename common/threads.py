"""Lets asynchronous code use the database without blocking other sockets."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.core.exceptions import SynchronousOnlyOperation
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


async def at_once_or_in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `function` in the event loop, which saves waking a thread when all that it needs is cached.

    Django stops it there as soon as it uses the database, or anything else marked `async_unsafe`. It then runs again
    in a thread, so it must have changed nothing by that point.
    """
    with contextlib.suppress(SynchronousOnlyOperation):
        return function(*args, **kwargs)
    return await in_thread(function, *args, **kwargs)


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
