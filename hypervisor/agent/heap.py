"""Gives freed memory back while the sandbox is quiet.

The allocator keeps a transfer's buffers for the next chunk, because page faults are slow in a guest.
"""

import asyncio
import gc

from . import syscalls

QUIET_SECONDS = 2


class HeapTrimmer:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._was_busy = False
        self._timer: asyncio.TimerHandle | None = None

    def note_activity(self) -> None:
        self._was_busy = True
        self._timer = self._timer or self._loop.call_later(QUIET_SECONDS, self._trim_if_quiet)

    def _trim_if_quiet(self) -> None:
        was_busy, self._was_busy, self._timer = self._was_busy, False, None
        if was_busy:
            self._timer = self._loop.call_later(QUIET_SECONDS, self._trim_if_quiet)
        else:
            # A stream's parts refer to each other, so only a collection frees them.
            gc.collect()
            syscalls.trim_heap()
