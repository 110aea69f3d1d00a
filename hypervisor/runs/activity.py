"""Whether a run is doing anything, judged from outside its guest."""

import time

from hypervisor.protocol.messages import Use

# An idle gVisor guest takes about 3% of a core.
BUSY_CORES = 0.1
BUSY_BYTES_PER_SECOND = 20_000
# Processor use is averaged over at least this long.
_LEAST_SECONDS = 1


class Activity:
    def __init__(self) -> None:
        self._use = Use()
        self._used_at = self._awake_at = time.monotonic()
        self._last_reading: tuple[float, float] | None = None

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._awake_at

    @property
    def use(self) -> Use:
        return self._use.model_copy(update={"quiet_seconds": time.monotonic() - self._used_at})

    @property
    def is_due(self) -> bool:
        return not self._last_reading or time.monotonic() - self._last_reading[0] >= _LEAST_SECONDS

    def note_use(self) -> None:
        self._used_at = self._awake_at = time.monotonic()

    def keep_awake(self) -> None:
        """For a terminal or a connection that is open, though perhaps forgotten."""
        self._awake_at = time.monotonic()

    def note_traffic(self, bytes_per_second: float) -> None:
        if bytes_per_second >= BUSY_BYTES_PER_SECOND:
            self.note_use()

    def note_reading(self, cpu_seconds: float, memory_bytes: int) -> None:
        """`cpu_seconds` is the total so far."""
        now, use = time.monotonic(), self._use
        if self._last_reading:
            use.cpu_cores = max(cpu_seconds - self._last_reading[1], 0) / (now - self._last_reading[0])
        self._last_reading, use.memory_bytes = (now, cpu_seconds), memory_bytes
        use.peak_cpu_cores = max(use.peak_cpu_cores, use.cpu_cores)
        use.peak_memory_bytes = max(use.peak_memory_bytes, memory_bytes)
        if use.cpu_cores >= BUSY_CORES:
            self.note_use()
