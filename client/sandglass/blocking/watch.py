"""A watch on a folder in a sandbox, for blocking code."""

from collections.abc import Iterator
from typing import Self

from sandglass.aio.watch import AsyncWatch, Change
from sandglass.blocking.bridge import blocking


class Watch:
    """Iterate over a watch for its changes. It ends when it is closed, or when its folder is removed."""

    def __init__(self, inner: AsyncWatch) -> None:
        self._async = inner

    next_change = blocking(AsyncWatch.next_change)
    close = blocking(AsyncWatch.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Change]:
        return iter(self.next_change, None)
