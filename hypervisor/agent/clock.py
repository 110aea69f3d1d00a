"""The agent's event loop, whose clock leaves out the time for which the sandbox is paused.

So a pause uses up neither a command's time limit, nor the time for which a terminal waits for its client.
"""

import asyncio
import time

# While a pause may come, the clock moves by at most this much between two readings.
_LONGEST_STEP_SECONDS = 0.1


class Loop(asyncio.SelectorEventLoop):
    _skipped_seconds = 0.0
    _last_reading: float | None = None

    def time(self) -> float:
        now = time.monotonic()
        if self._last_reading is not None:
            self._skipped_seconds += max(now - self._last_reading - _LONGEST_STEP_SECONDS, 0)
            self._last_reading = now
        return now - self._skipped_seconds

    def expect_pause(self) -> None:
        self.time()
        self._last_reading = time.monotonic()

    def end_pause(self) -> None:
        self.time()
        self._last_reading = None
