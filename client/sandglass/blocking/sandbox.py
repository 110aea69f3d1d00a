"""A sandbox, for blocking code."""

from collections.abc import Mapping, Sequence
from typing import Self, Unpack

from sandglass.aio.command import TextCallback
from sandglass.aio.sandbox import AsyncSandbox, CreateOptions, ExecOptions, abandon
from sandglass.blocking.bridge import blocking, iterating, run
from sandglass.blocking.client import Client, core_of
from sandglass.blocking.command import Command
from sandglass.blocking.storage import Snapshot
from sandglass.errors import SandglassError
from sandglass.schemas import SandboxFields
from sandglass.transport.inputs import Input
from sandglass.values import PathName


class Sandbox(SandboxFields):
    """As a context manager, it is deleted on exit."""

    def __init__(self, core: AsyncSandbox) -> None:
        super().__init__(core.raw)
        self._core = core

    @classmethod
    def create(cls, *, client: Client | None = None, **options: Unpack[CreateOptions]) -> Self:
        """Returns once it runs, with its repository cloned."""
        return cls(run(AsyncSandbox.create(client=core_of(client), **options)))

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(AsyncSandbox.get(id_or_name, client=core_of(client))))

    @classmethod
    def named(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        """Like `get` but without a request, so its attributes are not known until `refresh`."""
        return cls(run(AsyncSandbox.named(id_or_name, client=core_of(client))))

    @classmethod
    def list(
        cls,
        *,
        all: bool = False,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        client: Client | None = None,
    ) -> Sequence[Self]:
        """Newest first. `all` includes the deleted and expired ones. With `labels`, each one must match."""
        return [
            cls(core)
            for core in run(AsyncSandbox.list(all=all, state=state, labels=labels, client=core_of(client)))
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    refresh = blocking(AsyncSandbox.refresh)
    start = blocking(AsyncSandbox.start)
    stop = blocking(AsyncSandbox.stop)
    delete = blocking(AsyncSandbox.delete)
    persist = blocking(AsyncSandbox.persist)
    set_network = blocking(AsyncSandbox.set_network)
    refusals = blocking(AsyncSandbox.refusals)
    activity = blocking(AsyncSandbox.activity)
    metrics = blocking(AsyncSandbox.metrics)
    set_access = blocking(AsyncSandbox.set_access)
    ask_to_start = blocking(AsyncSandbox.ask_to_start)
    describe = blocking(AsyncSandbox.describe)
    upload = blocking(AsyncSandbox.upload)
    upload_archive = blocking(AsyncSandbox.upload_archive)
    move = blocking(AsyncSandbox.move)
    remove = blocking(AsyncSandbox.remove)
    download = blocking(AsyncSandbox.download)
    download_pieces = iterating(AsyncSandbox.download_pieces)

    def save_snapshot(self, name: str) -> Snapshot:
        return Snapshot(run(self._core.save_snapshot(name)))

    def exec(
        self,
        command: str | Sequence[PathName],
        *,
        stdin: Input | None = None,
        background: bool = False,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        **options: Unpack[ExecOptions],
    ) -> Command:
        """Runs a shell line or an exact argv, and waits for it. If the wait is interrupted, it is killed."""
        if background:
            work = self._core.exec(
                command, stdin=stdin, background=True, on_stdout=on_stdout, on_stderr=on_stderr, **options
            )
            return Command(run(work))

        running = self.stream(command, stdin=stdin, **options)
        try:
            return running.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        except SandglassError:
            raise
        except BaseException:
            run(abandon(running._core))
            raise

    def stream(
        self, command: str | Sequence[PathName], *, stdin: Input | None = None, **options: Unpack[ExecOptions]
    ) -> Command:
        """A command to iterate over. It starts with the iteration, and goes no faster than that does."""
        return Command(run(self._core.stream(command, stdin=stdin, **options)))

    def terminal(
        self, *, stdin: Input, rows: int = 24, columns: int = 80, user: str | None = None
    ) -> Command:
        """A login shell on a terminal, to iterate over."""
        return Command(run(self._core.terminal(stdin=stdin, rows=rows, columns=columns, user=user)))

    def connect(self, port: int, sent: Input) -> Command:
        """A connection to a port in the sandbox. Iterate over it for what comes back."""
        return Command(run(self._core.connect(port, sent)))

    def command(self, command_id: str = "last") -> Command:
        return Command(run(self._core.command(command_id)))

    def commands(self) -> Sequence[Command]:
        return [Command(core) for core in run(self._core.commands())]
