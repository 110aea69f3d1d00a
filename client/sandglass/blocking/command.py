"""A command in a sandbox, for blocking code."""

from collections.abc import Iterator
from typing import Self

from sandglass.aio.command import AsyncCommand, CommandResult, TextCallback, Transcript
from sandglass.blocking.bridge import blocking, iterate, run
from sandglass.transport.stream import Gap, Output


class Command(CommandResult):
    def __init__(self, inner: AsyncCommand) -> None:
        super().__init__(inner.raw)
        self._async, self._transcript = inner, inner._transcript

    refresh = blocking(AsyncCommand.refresh)
    kill = blocking(AsyncCommand.kill)
    resize = blocking(AsyncCommand.resize)
    send_input = blocking(AsyncCommand.send_input)

    def __iter__(self) -> Iterator[Output | Gap]:
        return self.output()

    def output(self, *, follow: bool = True, offset: int = 0) -> Iterator[Output | Gap]:
        """Yields the output until the command ends. With `follow=False`, yields only the output so far."""
        return iterate(self._async.output(follow=follow, offset=offset))

    def wait(self, *, on_stdout: TextCallback | None = None, on_stderr: TextCallback | None = None) -> Self:
        """Waits for the command to end, and keeps its output. The callbacks run on the caller's thread."""
        if not on_stdout and not on_stderr:
            self._transcript = run(self._async.wait())._transcript
            return self

        self._transcript = Transcript(on_stdout, on_stderr)
        for event in self:
            self._transcript.add(event)
        self._transcript.finish()
        return self
