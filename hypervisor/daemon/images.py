"""Decides which users' images and which runtimes a host keeps."""

import asyncio
from collections.abc import Callable, Iterable

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import IMAGE_PREFIX
from hypervisor.runs.run import Run
from hypervisor.runs.warm_pool import WarmPool
from hypervisor.runtime.store import RuntimeStore
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import images_under
from hypervisor.storage.memory import runtimes_under
from hypervisor.storage.store import Store

# An image that no disk needs is kept for this long after its last boot, or much less if space is short.
KEPT_SECONDS, KEPT_IF_SHORT_SECONDS = 30 * 86400, 600


class ImageKeeper:
    def __init__(
        self,
        directory: HostDirectory,
        store: Store,
        warm_pool: WarmPool,
        live: Callable[[], Iterable[Run]],
    ) -> None:
        self._directory, self._store, self._warm_pool, self._live = directory, store, warm_pool, live
        # A backup leaves images out, so after a restore the portal has to send them again.
        self._missing = {each for each in images_under(store.pool.path) if each.startswith(IMAGE_PREFIX)}

    def missing(self) -> list[str]:
        self._missing = {each for each in self._missing if not self._store.images.has(each)}
        return sorted(self._missing)

    async def delete(self, image_id: str) -> None:
        await self._warm_pool.forget(lambda origin: origin.image_id == image_id)
        if not await self._remove_unless_needed(image_id, await self._needed_by_disks()):
            raise HostError("A disk still needs the image.", code="conflict")

    async def make_room(self) -> None:
        """Removes the images that no disk needs while the host is short of space, with the longest unused first."""
        if self._store.is_low() and (unused := self._store.images.unused_for(KEPT_IF_SHORT_SECONDS)):
            needed = await self._needed_by_disks()
            for image_id in unused:
                if self._store.is_low(2):
                    await self._remove_unless_needed(image_id, needed)

    async def prune(self) -> None:
        # A running machine may yet be paused, and its memory would then need the runtime that it booted with.
        of_runs = {run.record.parts.runtime_id for run in self._live() if run.record.parts}

        def prune_runtimes() -> None:
            self._directory.hold_runtimes(runtimes_under(self._store.pool.path) | of_runs, only=True)
            RuntimeStore().prune()

        await asyncio.to_thread(prune_runtimes)
        needed = await self._needed_by_disks()
        self._missing &= needed
        for image_id in self._store.images.unused_for(KEPT_SECONDS):
            await self._remove_unless_needed(image_id, needed)

    async def _needed_by_disks(self) -> set[str]:
        return await asyncio.to_thread(images_under, self._store.pool.path)

    async def _remove_unless_needed(self, image_id: str, needed_by_disks: set[str]) -> bool:
        is_booted = any(image_id in (run.spec.image_id, *run.spec.source_ids) for run in self._live())
        return not is_booted and image_id not in needed_by_disks and await self._store.images.remove(image_id)
