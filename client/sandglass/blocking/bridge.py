"""Runs the asyncio SDK on behalf of blocking code.

The event loop has a thread of its own, so connections stay alive while the caller is busy with something else.
"""

import asyncio
import contextlib
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

CLEAN_UP_SECONDS = 60
READ_AHEAD = 16

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
# While `iterate` reads its source, this hands a callback to the caller's thread.
_hand_over: ContextVar[Callable[[Callable[[], object]], object]] = ContextVar("hand_over")


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    # A forked child has the loop but not its thread, so it needs a loop of its own.
    if os.getpid() not in _loops:
        with _starting:
            if os.getpid() not in _loops:
                _loops[os.getpid()] = loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="sandglass", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loops[os.getpid()])


def run(work: Coroutine[Any, Any, T]) -> T:
    """Waits for a coroutine. If the caller is interrupted, the coroutine is cancelled and gets time to clean up."""
    finished = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            finished.set()

    future = submit(watched())
    try:
        # On Windows, only a wait with a timeout notices Ctrl-C.
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=0.25)
        return future.result()
    finally:
        if future.cancel():
            finished.wait(CLEAN_UP_SECONDS)


def iterate(source: AsyncGenerator[T, None]) -> Iterator[T]:
    """Reads a few items ahead, because waking the loop's thread for each item would halve the rate of a transfer."""
    items: queue.SimpleQueue[tuple[T, ...] | Callable[[], object]] = queue.SimpleQueue()
    has_room = asyncio.Event()

    async def read() -> None:
        _hand_over.set(items.put)
        try:
            async with contextlib.aclosing(source):
                async for item in source:
                    items.put((item,))
                    while items.qsize() >= READ_AHEAD:
                        has_room.clear()
                        await has_room.wait()
        finally:
            items.put(())

    reading, loop = submit(read()), _loops[os.getpid()]
    try:
        while item := _take(items):
            if items.qsize() == READ_AHEAD // 2:
                loop.call_soon_threadsafe(has_room.set)
            if callable(item):
                item()
            else:
                yield item[0]
        reading.result()
    finally:
        reading.cancel()


def in_order(callback: Callable[[], object]) -> Callable[[], object]:
    """Wraps a callback so that, under `iterate`, it runs only once the caller has had the items before it."""
    return lambda: _hand_over.get(lambda now: now())(callback)


def _take(items: queue.SimpleQueue[T]) -> T:
    # On Windows, only a wait with a timeout notices Ctrl-C.
    while True:
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=0.25)


def blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    """Makes a blocking method of an asynchronous one, for a class that keeps its counterpart in `_async`."""

    async def call(inner: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        return await method(inner, *args, **kwargs)

    @functools.wraps(method)
    def wait(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(call(self._async, *args, **kwargs))

    return wait


def iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    """Like `blocking`, for a method that is an asynchronous generator."""

    @functools.wraps(method)
    def begin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return iterate(method(self._async, *args, **kwargs))

    return begin
