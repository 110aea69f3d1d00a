"""Pulls an image, or another OCI artifact, into the workspace's blobs."""

import asyncio
import contextlib
import hashlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from django.template.defaultfilters import filesizeformat

from sandboxes.images.blobs import require_room
from sandboxes.images.documents import (
    Content,
    Descriptor,
    Resolved,
    content_of,
    require_image,
    resolve_manifest,
)
from sandboxes.images.work import Work
from sandboxes.registries.access import endpoint_for
from sandboxes.registries.client import RegistryClient
from sandboxes.registries.references import Reference

AT_ONCE = 3


def pull_image(work: Work, reference: Reference) -> Content:
    work.announce(f"Pulling {reference}.")
    with open_repository(work, reference) as repository:
        digest, resolved = repository.resolve()
        require_image(resolved)
        (configuration,) = repository.download([resolved.config])
        content = content_of(configuration.read_bytes(), resolved.layers, digest)

        missing = work.blobs.pin(layer.digest for layer in content.layers)
        wanted = list({blob.digest: blob for blob in resolved.layers if blob.digest in missing}.values())
        size = filesizeformat(sum(blob.size for blob in wanted))
        work.log(
            f"Its digest is {digest}. Layers to download: {len(wanted)} of {len(content.layers)}, with {size}."
        )
        for blob, path in zip(wanted, repository.download(wanted, is_logged=True), strict=True):
            work.blobs.add(path, blob.digest)
    # A layer that the store had is sent to hosts by its length there.
    content.layers = [
        layer.model_copy(update={"size": work.blobs.path(layer.digest).stat().st_size})
        for layer in content.layers
    ]
    return content


class Repository:
    """One repository in a registry. The event loop runs only during a call, so the database can be used between."""

    def __init__(
        self, work: Work, reference: Reference, client: RegistryClient, loop: asyncio.Runner
    ) -> None:
        self._work, self._reference, self._client, self._loop = work, reference, client, loop

    def resolve(self) -> tuple[str, Resolved]:
        """Returns the digest that the reference stands for now, and this platform's manifest."""
        document = self._loop.run(self._client.manifest(self._reference.digest or self._reference.tag))
        resolved = resolve_manifest(document, lambda each: self._loop.run(self._client.manifest(each.digest)))
        return f"sha256:{hashlib.sha256(document).hexdigest()}", resolved

    def download(self, blobs: list[Descriptor], *, is_logged: bool = False) -> list[Path]:
        require_room(sum(blob.size for blob in blobs))
        turns = asyncio.Semaphore(AT_ONCE)

        async def download_one(blob: Descriptor) -> Path:
            async with turns:
                with (path := self._work.blobs.folder / uuid.uuid4().hex).open("wb") as file:
                    await self._client.blob(blob.digest, blob.size, file)
            if is_logged:
                self._work.log(f"Downloaded {blob.digest[:19]}, with {filesizeformat(blob.size)}.")
            return path

        async def download_all() -> list[Path]:
            tasks = [asyncio.create_task(download_one(blob)) for blob in blobs]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

        return self._loop.run(download_all())


@contextlib.contextmanager
def open_repository(work: Work, reference: Reference) -> Iterator[Repository]:
    client = RegistryClient(endpoint_for(work.job.workspace, reference.host), reference.repository, work.log)
    with asyncio.Runner() as loop:
        loop.run(client.__aenter__())
        try:
            yield Repository(work, reference, client, loop)
        finally:
            loop.run(client.__aexit__())
