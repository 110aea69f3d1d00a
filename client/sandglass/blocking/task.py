"""A task, for blocking code."""

from collections.abc import Sequence
from typing import Self, Unpack

from sandglass.aio.task import AsyncTask, TaskOptions
from sandglass.blocking.bridge import blocking, iterating, run
from sandglass.blocking.client import Client, async_client_of
from sandglass.schemas import TaskFields


class Task(TaskFields):
    def __init__(self, inner: AsyncTask) -> None:
        super().__init__(inner.raw)
        self._async = inner

    @classmethod
    def create(
        cls, repo: str, command: str, *, client: Client | None = None, **options: Unpack[TaskOptions]
    ) -> Self:
        """Starts a task and returns at once. The task keeps running if this program ends."""
        return cls(run(AsyncTask.create(repo, command, client=async_client_of(client), **options)))

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(AsyncTask.get(id_or_name, client=async_client_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None) -> Sequence[Self]:
        """Newest first."""
        return [cls(inner) for inner in run(AsyncTask.list(client=async_client_of(client)))]

    refresh = blocking(AsyncTask.refresh)
    cancel = blocking(AsyncTask.cancel)
    patch = blocking(AsyncTask.patch)
    output = iterating(AsyncTask.output)

    def wait(self) -> Self:
        run(self._async.wait())
        return self
