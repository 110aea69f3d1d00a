"""Images, for asyncio."""

import asyncio
import contextlib
import os
import re
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, Self, Unpack

from sandglass.aio.client import AsyncClient
from sandglass.aio.image_jobs import AsyncImageJob, LogCallback
from sandglass.aio.options import BuildOptions
from sandglass.aio.storage import AsyncStored
from sandglass.errors import SandglassError
from sandglass.schemas import ImageFields
from sandglass.transport.connection import Connection
from sandglass.values import PathName, to_request_body

CHUNK_BYTES = 4 * 1024 * 1024


class AsyncImage(AsyncStored, ImageFields):
    """`pull`, `load` and `build` return once the image can be used. Each replaces any image that has its name."""

    _collection = "images"

    @classmethod
    async def pull(
        cls,
        reference: str,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        on_log: LogCallback | None = None,
        client: AsyncClient | None = None,
    ) -> Self:
        body = {"reference": reference, "name": name, "labels": labels}
        return await cls._make(await AsyncClient.connection_of(client), "/image-pulls", body, on_log)

    @classmethod
    async def load(
        cls,
        archive: PathName | IO[bytes],
        *,
        name: str,
        labels: Mapping[str, str] | None = None,
        on_log: LogCallback | None = None,
        client: AsyncClient | None = None,
    ) -> Self:
        """Imports the file of `docker save`, or an OCI archive."""
        connection, body = await AsyncClient.connection_of(client), {"name": name, "labels": labels}
        with contextlib.ExitStack() as stack:
            if isinstance(archive, str | os.PathLike):
                archive = stack.enter_context(open(archive, "rb"))
            return await cls._make(connection, "/image-imports", body, on_log, archive)

    @classmethod
    async def build(
        cls,
        source: PathName | None = None,
        *,
        name: str,
        file: PathName | None = None,
        dockerfile: str | None = None,
        on_log: LogCallback | None = None,
        client: AsyncClient | None = None,
        **options: Unpack[BuildOptions],
    ) -> Self:
        """`source` is a local folder, or a repository's URL. `dockerfile` is text, which takes the place of `file`."""
        # Few programs build, and every CLI command would pay for loading this.
        from sandglass import contexts

        connection, body = (
            await AsyncClient.connection_of(client),
            {"name": name, "dockerfile": dockerfile, **options},
        )
        if source is None or (isinstance(source, str) and re.match(r"\w+://|git@", source)):
            return await cls._make(connection, "/image-builds", body | {"repo": source, "file": file}, on_log)

        folder = Path(source)
        path = (
            folder / "Dockerfile"
            if dockerfile
            else contexts.find_dockerfile(folder, Path(file) if file else None)
        )
        body["dockerfile"] = dockerfile or contexts.read_dockerfile(path) or "\n"
        with tempfile.TemporaryFile() as packed:
            await asyncio.to_thread(contexts.pack, folder, path, packed)
            packed.seek(0)
            return await cls._make(connection, "/image-builds", body, on_log, packed)

    @classmethod
    async def _make(
        cls,
        connection: Connection,
        route: str,
        body: dict[str, Any],
        on_log: LogCallback | None,
        archive: IO[bytes] | None = None,
    ) -> Self:
        upload = archive and str(uuid.uuid4())
        try:
            if archive:
                await _send(connection, f"/image-uploads/{upload}", archive)
            job = AsyncImageJob(
                connection, await connection.call("POST", route, to_request_body(body | {"upload": upload}))
            )
        except BaseException:
            with contextlib.suppress(SandglassError):
                if upload:
                    await asyncio.shield(connection.call("DELETE", f"/image-uploads/{upload}"))
            raise

        try:
            await job.wait(on_log)
        except asyncio.CancelledError:
            await asyncio.shield(job.cancel())
            raise
        return cls(connection, await connection.call("GET", f"/images/{job.image_id}"))


async def _send(connection: Connection, route: str, archive: IO[bytes]) -> None:
    offset = 0
    while (chunk := await asyncio.to_thread(archive.read, CHUNK_BYTES)) or not offset:
        await connection.call("PUT", route, chunk, offset=offset)
        if not chunk:
            return
        offset += len(chunk)
