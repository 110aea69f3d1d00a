"""The daemon's periodic work: sampling runs, guarding the disk reserve, tending the network, pruning images."""

import asyncio
import itertools
import logging
from uuid import UUID

from hypervisor.daemon.host import Host
from hypervisor.runs import metrics
from hypervisor.runs.run import Run

logger = logging.getLogger(__name__)

_GROWING_BYTES = 16 * 2**20


class Monitor:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._readings: dict[UUID, metrics.Reading] = {}
        self._disk_bytes: dict[UUID, int] = {}

    async def run_forever(self) -> None:
        for second in itertools.count():
            try:
                self._guard_disk()
                for run in self._host.running():
                    run.disks.check_soon()
                self._host.end_idle_file_access_boots()
                has_moved = second % 60 == 59 and await self._host.network.follow_outbound_proxy()
                await self._host.tend_proxies(every_one=has_moved)
                if second % 3600 == 3599:
                    await self._host.images.prune()
                if second % 60 == 59:
                    await self._host.images.make_room()
                if second % metrics.SAMPLE_SECONDS == 0 and self._host.running():
                    self._sample()
                    await self._host.network.router.restore_host_rules()
            except Exception:
                logger.exception("A round of the monitor failed")
            await asyncio.sleep(1)

    def _sample(self) -> None:
        traffic, before = self._host.network.router.traffic(), self._readings
        self._readings = {
            run.spec.id: reading for run in self._host.running() if (reading := run.measure(traffic))
        }
        for run_id in before.keys() & self._readings.keys():
            run, then, now = self._host.run(run_id), before[run_id], self._readings[run_id]
            run.activity.note_traffic(sum(now.traffic_since(then)))
            try:
                metrics.record(run.sandbox_directory, then, now)
            except OSError as error:
                logger.warning("Could not record the metrics of run %s: %s", run_id, error)

    def _guard_disk(self) -> None:
        """Once half of the reserve is used, stops the runs that are filling the disk, before all sandboxes suffer."""
        runs, before = self._host.running(), self._disk_bytes
        if not self._host.store.is_low():
            self._disk_bytes = {}
            return

        self._disk_bytes = {run.spec.id: run.filled_bytes() for run in runs}
        if self._host.store.is_low(share_of_reserve=0.5):
            for run in runs:
                if self._growth(run, before) >= _GROWING_BYTES:
                    run.request_stop("host_disk_full")
            # Keep the earlier baseline, so that growth accumulates and a slow writer is caught too.
            self._disk_bytes |= {
                run_id: used for run_id, used in before.items() if run_id in self._disk_bytes
            }

    def _growth(self, run: Run, before: dict[UUID, int]) -> int:
        return self._disk_bytes[run.spec.id] - before.get(run.spec.id, self._disk_bytes[run.spec.id])
