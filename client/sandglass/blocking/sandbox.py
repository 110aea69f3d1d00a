"""A sandbox, for blocking code."""

from collections.abc import Callable, Sequence
from typing import Self, Unpack

from sandglass.aio.command import TextCallback
from sandglass.aio.image_jobs import LogCallback
from sandglass.aio.options import CreateOptions, ListOptions
from sandglass.aio.sandbox import AsyncSandbox, ExecOptions, kill_abandoned
from sandglass.blocking.bridge import blocking, in_order, iterating, run
from sandglass.blocking.client import Client, async_client_of
from sandglass.blocking.command import Command
from sandglass.blocking.storage import Snapshot
from sandglass.blocking.watch import Watch
from sandglass.errors import SandglassError
from sandglass.schemas import SandboxFields
from sandglass.transport.inputs import Input
from sandglass.values import Lifetime, PathName


class Sandbox(SandboxFields):
    """A Linux machine that runs commands. A `with` block deletes the sandbox when the block ends."""

    def __init__(self, inner: AsyncSandbox) -> None:
        super().__init__(inner.raw)
        self._async = inner

    @classmethod
    def create(
        cls,
        *,
        on_log: LogCallback | None = None,
        client: Client | None = None,
        **options: Unpack[CreateOptions],
    ) -> Self:
        """Creates a sandbox, and returns once it is running, any repository is cloned and any dev container set up.

        `on_log` gets the log of the pull or the build that its image needs, if it needs one.
        """
        return cls(run(AsyncSandbox.create(on_log=on_log, client=async_client_of(client), **options)))

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(AsyncSandbox.get(id_or_name, client=async_client_of(client))))

    @classmethod
    def named(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        """Like `get` but sends no request, so the sandbox's attributes are unknown until `refresh`."""
        return cls(run(AsyncSandbox.named(id_or_name, client=async_client_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None, **options: Unpack[ListOptions]) -> Sequence[Self]:
        """Newest first, unless `sort` says otherwise."""
        return [cls(inner) for inner in run(AsyncSandbox.list(client=async_client_of(client), **options))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    refresh = blocking(AsyncSandbox.refresh)
    start = blocking(AsyncSandbox.start)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    stop = blocking(AsyncSandbox.stop)
    delete = blocking(AsyncSandbox.delete)
    update = blocking(AsyncSandbox.update)
    extend = blocking(AsyncSandbox.extend)
    terminals = blocking(AsyncSandbox.terminals)
    share_terminal = blocking(AsyncSandbox.share_terminal)
    persist = blocking(AsyncSandbox.persist)
    set_network = blocking(AsyncSandbox.set_network)
    allow = blocking(AsyncSandbox.allow)
    ports = blocking(AsyncSandbox.ports)
    expose = blocking(AsyncSandbox.expose)
    unexpose = blocking(AsyncSandbox.unexpose)
    revoke_link = blocking(AsyncSandbox.revoke_link)
    refusals = blocking(AsyncSandbox.refusals)
    activity = blocking(AsyncSandbox.activity)
    metrics = blocking(AsyncSandbox.metrics)
    set_access = blocking(AsyncSandbox.set_access)
    ask_to_start = blocking(AsyncSandbox.ask_to_start)
    describe = blocking(AsyncSandbox.describe)
    stat = blocking(AsyncSandbox.stat)
    exists = blocking(AsyncSandbox.exists)
    list_files = blocking(AsyncSandbox.list_files)
    mkdir = blocking(AsyncSandbox.mkdir)
    upload_many = blocking(AsyncSandbox.upload_many)
    download_many = blocking(AsyncSandbox.download_many)
    upload = blocking(AsyncSandbox.upload)
    upload_archive = blocking(AsyncSandbox.upload_archive)
    move = blocking(AsyncSandbox.move)
    remove = blocking(AsyncSandbox.remove)
    download = blocking(AsyncSandbox.download)
    download_chunks = iterating(AsyncSandbox.download_chunks)

    def watch(self, path: PathName = ".", *, recursive: bool = False, user: str | None = None) -> Watch:
        """Returns once the watch is in place, so it reports every change from then on. Close it when you are done."""
        return Watch(run(self._async.watch(path, recursive=recursive, user=user)))

    def fork(self, count: int = 1, *, name: str | None = None, ttl: Lifetime | None = None) -> Sequence[Self]:
        """Makes running copies of this sandbox, with its files and its processes. After an error there are none."""
        return [type(self)(inner) for inner in run(self._async.fork(count, name=name, ttl=ttl))]

    def save_snapshot(self, name: str, *, memory: bool = False) -> Snapshot:
        """With `memory`, sandboxes that are created from the snapshot begin with this one's running processes."""
        return Snapshot(run(self._async.save_snapshot(name, memory=memory)))

    def exec(
        self,
        command: str | Sequence[PathName],
        *,
        stdin: Input | None = None,
        background: bool = False,
        keep_stdin: bool = False,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        **options: Unpack[ExecOptions],
    ) -> Command:
        """Runs a shell line or a list of arguments, and waits. Interrupting the wait kills the command.

        With `background`, this returns once the command has started and has been sent any `stdin`. With
        `keep_stdin` too, the command's input stays open for its `send_input`.
        """
        if background or keep_stdin or not (on_stdout or on_stderr):
            work = self._async.exec(
                command,
                stdin=stdin,
                background=background,
                keep_stdin=keep_stdin,
                on_stdout=on_stdout,
                on_stderr=on_stderr,
                **options,
            )
            return Command(run(work))

        # The callbacks must run on the caller's thread.
        running = self.stream(command, stdin=stdin, **options)
        try:
            return running.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        except SandglassError:
            raise
        except BaseException:
            run(kill_abandoned(running._async))
            raise

    def stream(
        self, command: str | Sequence[PathName], *, stdin: Input | None = None, **options: Unpack[ExecOptions]
    ) -> Command:
        """Returns a command to iterate over. The command starts with the iteration, and waits for a slow reader."""
        return Command(run(self._async.stream(command, stdin=stdin, **options)))

    def terminal(
        self, *, stdin: Input, rows: int = 24, columns: int = 80, user: str | None = None
    ) -> Command:
        """Opens a login shell on a terminal. Iterate over the result for the shell's output."""
        return Command(run(self._async.terminal(stdin=stdin, rows=rows, columns=columns, user=user)))

    def connect(
        self, port: int, sent: Input, *, on_output_end: Callable[[], object] | None = None
    ) -> Command:
        """Connects to a port in the sandbox and sends `sent`. Iterate over the result for the reply.

        The connection ends once both sides have finished sending. If the service finishes first, `on_output_end`
        is called after the last of its output.
        """
        return Command(
            run(self._async.connect(port, sent, on_output_end=on_output_end and in_order(on_output_end)))
        )

    def commit(self, message: str, *, repository: PathName | None = None) -> Command:
        """Commits every change under your git identity, and returns git's command once it has ended."""
        return Command(run(self._async.commit(message, repository=repository)))

    def push(self, *, repository: PathName | None = None) -> Command:
        """Pushes the current branch, and returns git's command once it has ended."""
        return Command(run(self._async.push(repository=repository)))

    def command(self, command_id: str = "last") -> Command:
        return Command(run(self._async.command(command_id)))

    def commands(self) -> Sequence[Command]:
        return [Command(inner) for inner in run(self._async.commands())]
