"""A host's unpacked images. The portal has the originals, so any of these can be removed and made again."""

import asyncio
import contextlib
import json
import os
import sys
import time
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import IMAGE_PREFIX, MAX_IMAGE_FILES, ImageDelivery, ImageReport, ImageSpec
from hypervisor.runtime.store import Runtime, RuntimeStore
from hypervisor.system.programs import CONTAINED, run_blocking
from hypervisor.system.records import flush, read_record, write_record

FORMAT = 1
UNPACK_SECONDS = 3600
AT_ONCE = 2

_SCRIPT = Path(__file__).with_name("unpack_process.py")
_CHUNK_BYTES = 4 * 2**20

# Returns exactly this many bytes of a request's body.
Read = Callable[[int], Awaitable[bytes]]


@dataclass(frozen=True)
class Image:
    """The read-only files under a sandbox's disk: a folder for gVisor, and an ext4 file for a microVM."""

    tree: Path
    block_file: Path
    is_default: bool = False

    @classmethod
    def default_of(cls, runtime: Runtime) -> Self:
        return cls(runtime.tree, runtime.block_file, is_default=True)


class ImageMissing(HostError):
    def __init__(self) -> None:
        super().__init__(
            "The image has not reached its host yet. Try again in a moment.", code="image_missing"
        )


class ImageStore:
    def __init__(
        self, folder: Path, temporary: Path, *, makes_block_files: bool, room_bytes: Callable[[], float]
    ) -> None:
        self._folder, self._temporary = folder, temporary
        self._makes_block_files = makes_block_files
        self._room_bytes = room_bytes
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._unpacking = asyncio.Semaphore(AT_ONCE)
        # The images that are being copied, as the start of a longer one.
        self._copied: list[str] = []

    def has(self, image_id: str) -> bool:
        return self._record_of(image_id) is not None

    def get(self, image_id: str) -> Image:
        """`image_id` is a disk's, so it may also name the runtime whose default image the disk began with."""
        if not image_id.startswith(IMAGE_PREFIX):
            return Image.default_of(RuntimeStore().get(image_id))
        if not self.has(image_id):
            raise ImageMissing
        os.utime(folder := self._folder / image_id)
        return Image(folder / "tree", folder / "tree.ext4")

    async def report(self, image: ImageSpec) -> ImageReport:
        """Waits for any delivery of this image that is under way."""
        async with self._lock(image.id):
            return self._report(image)

    async def receive(self, delivery: ImageDelivery, read: Read) -> ImageReport:
        image, draft = delivery.image, self._temporary / uuid4().hex
        sizes = [layer.size for layer in image.layers[delivery.first :]]
        async with self._lock(image.id):
            if self.has(image.id):
                return self._report(image)
            if sum(sizes) > self._room_bytes():
                raise _short_of_space()
            try:
                draft.mkdir()
                for number, size in enumerate(sizes):
                    await _save(read, size, draft / f"layer-{number}")
                async with self._unpacking:
                    await self._unpack(delivery, draft)
            finally:
                await asyncio.to_thread(_remove_tree, draft)
            return self._report(image)

    def unused_for(self, seconds: float) -> list[str]:
        """Returns the images that no machine has booted on for this long, with the longest unused first."""
        ages = {path.name: time.time() - path.stat().st_mtime for path in self._folder.iterdir()}
        return sorted(
            (name for name, age in ages.items() if age > seconds), key=ages.__getitem__, reverse=True
        )

    async def remove(self, image_id: str) -> bool:
        """The caller has made sure that no disk or machine needs the image. Returns whether it is gone."""
        if image_id in self._copied or self._lock(image_id).locked():
            return False
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(
                _remove_tree, (self._folder / image_id).rename(self._temporary / uuid4().hex)
            )
        return True

    def _lock(self, image_id: str) -> asyncio.Lock:
        return self._locks.setdefault(image_id, asyncio.Lock())

    def _record_of(self, image_id: str) -> dict[str, Any] | None:
        record = read_record(self._folder / image_id / "image.json", newest_format=FORMAT)
        return record if record and (record["has_block_file"] or not self._makes_block_files) else None

    def _report(self, image: ImageSpec) -> ImageReport:
        if record := self._record_of(image.id):
            return ImageReport(layers=len(image.layers), size_bytes=record["size_bytes"])
        counts = reversed(range(1, len(image.layers)))
        return ImageReport(layers=next((count for count in counts if self.has(image.id_of_first(count))), 0))

    async def _unpack(self, delivery: ImageDelivery, draft: Path) -> None:
        image, made = delivery.image, draft / "image"
        made.mkdir()
        before = await self._begin_tree(
            image.id_of_first(delivery.first) if delivery.first else None, made / "tree"
        )
        if self._makes_block_files:
            (made / "tree.ext4").touch()
            # Each QEMU has a user of its own. The pool's folder keeps everyone else out.
            (made / "tree.ext4").chmod(0o644)

        layers = image.layers[delivery.first :]
        allowed = delivery.max_bytes - before["size_bytes"]
        room = (
            (self._room_bytes() - before["size_bytes"]) / 2 if self._makes_block_files else self._room_bytes()
        )
        too_large = (
            f"An image can have at most {delivery.max_bytes / 2**30:,.0f} GiB of files, and this has more."
        )
        plan = {
            "tree": made / "tree",
            "block_file": self._makes_block_files and made / "tree.ext4",
            "layers": [layer.model_dump() for layer in layers],
            "blobs": [draft / f"layer-{number}" for number in range(len(layers))],
            "max_bytes": int(min(allowed, room)),
            "max_files": MAX_IMAGE_FILES - before["files"],
            "too_large": too_large if allowed <= room else _short_of_space().message,
        }
        measures = await _run_unpacker(plan)
        record = {name: int(measures[name]) for name in ("size_bytes", "files")}
        await asyncio.to_thread(self._commit, made, image.id, record)

    async def _begin_tree(self, earlier_id: str | None, tree: Path) -> dict[str, Any]:
        """Starts from a reflink copy of the image that has the first layers, and returns that image's measures."""
        if earlier_id is None:
            tree.mkdir()
            tree.chmod(0o755)
            return {"size_bytes": 0, "files": 0}

        earlier, record = self.get(earlier_id), self._record_of(earlier_id)
        self._copied.append(earlier_id)
        try:
            argv: list[str | Path] = ["cp", "--archive", "--reflink=always", earlier.tree, tree]
            await asyncio.to_thread(run_blocking, *argv, failure="The host could not copy an image")
        finally:
            self._copied.remove(earlier_id)
        assert record
        return record

    def _commit(self, made: Path, image_id: str, measures: dict[str, int]) -> None:
        run_blocking("sync", "--file-system", made, failure="The host could not save the image")
        write_record(
            made / "image.json", {"format": FORMAT, "has_block_file": self._makes_block_files} | measures
        )
        _remove_tree(self._folder / image_id)
        made.rename(self._folder / image_id)
        flush(self._folder)


async def _save(read: Read, size: int, path: Path) -> None:
    with path.open("wb") as file:
        for offset in range(0, size, _CHUNK_BYTES):
            await asyncio.to_thread(file.write, await read(min(_CHUNK_BYTES, size - offset)))


async def _run_unpacker(plan: dict[str, Any]) -> dict[str, Any]:
    process = await asyncio.create_subprocess_exec(
        *(*CONTAINED, "--ipc", "--uts", "--net", sys.executable, "-I", str(_SCRIPT)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(UNPACK_SECONDS):
            output, errors = await process.communicate(json.dumps(plan, default=str).encode())
    except TimeoutError:
        raise HostError(
            f"The image did not unpack within {UNPACK_SECONDS // 60} minutes.", code="invalid"
        ) from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()

    if process.returncode:
        raise HostError(
            f"The host could not unpack the image: {errors.decode(errors='replace').strip()[-500:]}"
        )
    answer: dict[str, Any] = json.loads(output)
    if "error" in answer:
        raise HostError(str(answer["error"])[:1000], code="invalid")
    return answer


def _remove_tree(path: Path) -> None:
    run_blocking("rm", "--recursive", "--force", path, failure="The host could not remove an image")


def _short_of_space() -> HostError:
    return HostError(
        "The host has too little disk space for this image. Ask the operator.", code="no_capacity"
    )
