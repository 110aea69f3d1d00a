"""A task, for blocking code."""

from collections.abc import Sequence
from typing import Self, Unpack

from sandglass.aio.task import AsyncTask, TaskOptions
from sandglass.blocking.bridge import blocking, iterating, run
from sandglass.blocking.client import Client, core_of
from sandglass.schemas import TaskFields


class Task(TaskFields):
    def __init__(self, core: AsyncTask) -> None:
        super().__init__(core.raw)
        self._core = core

    @classmethod
    def create(
        cls, repo: str, command: str, *, client: Client | None = None, **options: Unpack[TaskOptions]
    ) -> Self:
        """Returns at once. The task goes on without this program."""
        return cls(run(AsyncTask.create(repo, command, client=core_of(client), **options)))

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(AsyncTask.get(id_or_name, client=core_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None) -> Sequence[Self]:
        """Newest first."""
        return [cls(core) for core in run(AsyncTask.list(client=core_of(client)))]

    refresh = blocking(AsyncTask.refresh)
    cancel = blocking(AsyncTask.cancel)
    patch = blocking(AsyncTask.patch)
    output = iterating(AsyncTask.output)

    def wait(self) -> Self:
        run(self._core.wait())
        return self
