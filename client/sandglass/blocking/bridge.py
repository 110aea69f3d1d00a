"""Runs the asynchronous core for callers that block.

It has a thread of its own, where connections stay alive while the caller is busy with something else.
"""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

UNDO_SECONDS = 60

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    # A forked child has the loop but not its thread, and so needs its own.
    if os.getpid() not in _loops:
        with _starting:
            if os.getpid() not in _loops:
                _loops[os.getpid()] = loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="sandglass", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loops[os.getpid()])


def run(work: Coroutine[Any, Any, T]) -> T:
    """If the caller is interrupted, the work is cancelled, and gets a moment to undo what it began."""
    unwound = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            unwound.set()

    future = submit(watched())
    try:
        # On Windows, only a wait with a timeout notices Ctrl-C.
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=0.25)
        return future.result()
    finally:
        if future.cancel():
            unwound.wait(UNDO_SECONDS)


def iterate(source: AsyncGenerator[T, None]) -> Iterator[T]:
    turn = asyncio.Lock()

    async def step() -> tuple[T, ...]:
        async with turn:
            try:
                return (await anext(source),)
            except StopAsyncIteration:
                return ()

    async def close() -> None:
        async with turn:
            await source.aclose()

    try:
        while item := run(step()):
            yield item[0]
    except BaseException:
        submit(close())
        raise


def blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    """Makes a blocking method of an asynchronous one, for a class that keeps its counterpart in `_core`."""

    async def call(core: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        return await method(core, *args, **kwargs)

    @functools.wraps(method)
    def wait(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(call(self._core, *args, **kwargs))

    return wait


def iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    """The same for an asynchronous generator."""

    @functools.wraps(method)
    def begin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return iterate(method(self._core, *args, **kwargs))

    return begin
