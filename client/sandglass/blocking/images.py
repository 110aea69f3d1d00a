"""Images and their jobs, for blocking code. `on_log` is called from another thread."""

from collections.abc import Mapping, Sequence
from typing import IO, Self, Unpack

from sandglass.aio.image_jobs import AsyncImageJob, LogCallback
from sandglass.aio.images import AsyncImage
from sandglass.aio.options import BuildOptions
from sandglass.blocking.bridge import blocking, iterating, run
from sandglass.blocking.client import Client, async_client_of
from sandglass.blocking.storage import Stored
from sandglass.schemas import ImageFields, ImageJobFields
from sandglass.values import PathName


class Image(Stored, ImageFields):
    """`pull`, `load` and `build` return once the image can be used. Each replaces any image that has its name."""

    _async_class = AsyncImage

    @classmethod
    def pull(
        cls,
        reference: str,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        on_log: LogCallback | None = None,
        client: Client | None = None,
    ) -> Self:
        return cls(
            run(
                AsyncImage.pull(
                    reference, name=name, labels=labels, on_log=on_log, client=async_client_of(client)
                )
            )
        )

    @classmethod
    def load(
        cls,
        archive: PathName | IO[bytes],
        *,
        name: str,
        labels: Mapping[str, str] | None = None,
        on_log: LogCallback | None = None,
        client: Client | None = None,
    ) -> Self:
        """Imports the file of `docker save`, or an OCI archive."""
        return cls(
            run(
                AsyncImage.load(
                    archive, name=name, labels=labels, on_log=on_log, client=async_client_of(client)
                )
            )
        )

    @classmethod
    def build(
        cls,
        source: PathName | None = None,
        *,
        name: str,
        file: PathName | None = None,
        dockerfile: str | None = None,
        on_log: LogCallback | None = None,
        client: Client | None = None,
        **options: Unpack[BuildOptions],
    ) -> Self:
        """`source` is a local folder, or a repository's URL. `dockerfile` is text, which takes the place of `file`."""
        inner = async_client_of(client)
        return cls(
            run(
                AsyncImage.build(
                    source,
                    name=name,
                    file=file,
                    dockerfile=dockerfile,
                    on_log=on_log,
                    client=inner,
                    **options,
                )
            )
        )


class ImageJob(ImageJobFields):
    def __init__(self, inner: AsyncImageJob) -> None:
        super().__init__(inner.raw)
        self._async = inner

    @classmethod
    def get(cls, id: str, *, client: Client | None = None) -> Self:
        return cls(run(AsyncImageJob.get(id, client=async_client_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None) -> Sequence[Self]:
        """Those of the last 30 days, newest first."""
        return [cls(inner) for inner in run(AsyncImageJob.list(client=async_client_of(client)))]

    log = iterating(AsyncImageJob.log)
    wait = blocking(AsyncImageJob.wait)
    cancel = blocking(AsyncImageJob.cancel)
