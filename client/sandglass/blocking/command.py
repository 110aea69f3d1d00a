"""A command in a sandbox, for blocking code."""

from collections.abc import Iterator
from typing import Self

from sandglass.aio.command import AsyncCommand, CommandResult, TextCallback, Transcript
from sandglass.blocking.bridge import blocking, iterate
from sandglass.transport.stream import Gap, Output


class Command(CommandResult):
    def __init__(self, core: AsyncCommand) -> None:
        super().__init__(core.raw)
        self._core = core

    refresh = blocking(AsyncCommand.refresh)
    kill = blocking(AsyncCommand.kill)
    resize = blocking(AsyncCommand.resize)

    def __iter__(self) -> Iterator[Output | Gap]:
        return self.output()

    def output(self, *, follow: bool = True, offset: int = 0) -> Iterator[Output | Gap]:
        """Output as bytes, to the command's end, or without `follow` as far as it has got."""
        return iterate(self._core.output(follow=follow, offset=offset))

    def wait(self, *, on_stdout: TextCallback | None = None, on_stderr: TextCallback | None = None) -> Self:
        """The callbacks run on the caller's thread."""
        self._transcript = Transcript(on_stdout, on_stderr)
        for event in self:
            self._transcript.add(event)
        self._transcript.finish()
        return self
