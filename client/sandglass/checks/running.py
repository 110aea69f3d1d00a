"""Runs a check, in one temporary sandbox for the base and then another for the head."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

from sandglass.aio.client import AsyncClient
from sandglass.aio.options import CreateOptions
from sandglass.aio.sandbox import AsyncSandbox
from sandglass.checks.report import Report, Step, Verdict
from sandglass.checks.reproduction import command_for, read_reproduction
from sandglass.checks.tail import Tail
from sandglass.errors import Invalid, NotFound, NotRunning
from sandglass.transport.stream import Output
from sandglass.values import Duration

# A fetch finds what a clone lacks, such as pull/12/head. The fallbacks find a short hash, or main~1.
_CHECKOUT = """
command -v git > /dev/null || PATH=$PATH:/run/sandglass/runtime/usr/lib/sandglass/tools
commit=$({ git fetch --quiet -- origin "$REF" && git rev-parse 'FETCH_HEAD^{commit}'; } 2> /dev/null ||
    git rev-parse --quiet --verify --end-of-options "origin/$REF^{commit}" ||
    git rev-parse --quiet --verify --end-of-options "$REF^{commit}") ||
    { echo "The repository has no branch, tag or commit $REF."; exit 1; }
git checkout --quiet --force --detach "$commit" && echo "$commit"
"""
_PREAMBLE = '[ ! -d .venv/bin ] || export PATH="/workspace/.venv/bin:$PATH"\n'
# A shell's statuses for a program that it could not run. They say nothing about the bug.
_COULD_NOT_RUN = (126, 127)
# A script in another encoding fails on both sides, so the report has to name that possible cause.
_NOT_TEXT_NOTE = b"\nsandglass: $REPRO is not UTF-8 text. If it is a script, save it as UTF-8.\n"


@dataclass(frozen=True)
class Check:
    """`repro` is a local file, and `run` a shell line that runs it as `$REPRO`. The timeout is for each step."""

    repo: str
    base: str
    head: str
    setup: str | None = None
    repro: str | os.PathLike[str] | None = None
    run: str | None = None
    test: str | None = None
    timeout: Duration = "30m"


async def check_async(
    check: Check,
    *,
    client: AsyncClient | None = None,
    on_step: Callable[[Step], object] | None = None,
    **options: Unpack[CreateOptions],
) -> Report:
    """Runs a check. `options` configure its sandboxes, which can fetch the repository and cannot push."""
    if not (check.repro or check.run or check.test):
        raise Invalid("A check needs something to run. Give a reproduction, tests, or both.")
    if not check.base.strip() or not check.head.strip():
        raise Invalid("The base and the head are each a branch, a tag or a commit. One of them is empty.")

    runner = _Runner(check, client, options, on_step)
    with contextlib.suppress(_SetupFailed):
        runner.report.verdict = await runner.find_verdict()
    return runner.report


class _SetupFailed(Exception):
    pass


class _Runner:
    def __init__(
        self,
        check: Check,
        client: AsyncClient | None,
        options: CreateOptions,
        on_step: Callable[[Step], object] | None,
    ) -> None:
        self.report = Report(check.repo, check.base, check.head)
        self._check, self._client, self._options, self._on_step = check, client, options, on_step
        self._file = (
            read_reproduction(Path(check.repro), has_run_command=bool(check.run)) if check.repro else None
        )
        self._repro_command = check.run or (self._file and command_for(self._file))
        self._side: Literal["base", "head"] = "base"

    async def find_verdict(self) -> Verdict:
        if self._repro_command:
            async with self._prepared("base") as sandbox:
                if not await self._reproduces(sandbox):
                    return "does_not_reproduce"

        async with self._prepared("head") as sandbox:
            if self._repro_command and await self._reproduces(sandbox):
                return "not_fixed"
            if self._check.test and (await self._step(sandbox, "test", self._check.test)).exit_code:
                return "tests_failed"
        return "fixed" if self._repro_command else "passed"

    @contextlib.asynccontextmanager
    async def _prepared(self, side: Literal["base", "head"]) -> AsyncIterator[AsyncSandbox]:
        self._side = side
        # If this program is killed outright, the idle stop ends the charges.
        options: CreateOptions = {"idle_stop": "2m", **self._options, "repo": self._check.repo, "push": False}
        options["name"] = f"check-{side}-{os.urandom(4).hex()}"
        async with _temporary_sandbox(self._client, options) as sandbox:
            checkout = await self._step(
                sandbox, "checkout", _CHECKOUT, REF=getattr(self._check, side).strip()
            )
            if checkout.exit_code:
                raise _SetupFailed
            self.report.commits[side] = checkout.output.rpartition("\n")[2]
            if self._check.setup and (await self._step(sandbox, "setup", self._check.setup)).exit_code:
                raise _SetupFailed
            yield sandbox

    async def _reproduces(self, sandbox: AsyncSandbox) -> bool:
        """The file goes in /workspace, so that it can import the project. It is removed before the tests run."""
        path = f"/workspace/sandglass_{self._file.name}" if self._file else ""
        if self._file:
            await sandbox.upload(path, self._file.content, mode=0o755)
        step = await self._step(sandbox, "repro", self._repro_command or "", REPRO=path)
        if step.exit_code in _COULD_NOT_RUN:
            raise _SetupFailed
        if self._file:
            with contextlib.suppress(NotFound):
                await sandbox.remove(path)
        return step.exit_code != 0

    async def _step(
        self,
        sandbox: AsyncSandbox,
        name: Literal["checkout", "setup", "repro", "test"],
        line: str,
        **env: str,
    ) -> Step:
        began, tail = time.monotonic(), Tail(self._options.get("env") or {})
        command = await sandbox.stream(_PREAMBLE + line, env=env, timeout=self._check.timeout)
        async with contextlib.aclosing(command.output()) as events:
            async for event in events:
                if isinstance(event, Output):
                    tail.add(event.data)
        if command.exit_code is None:
            await sandbox.refresh()
            raise NotRunning(f"The check's sandbox stopped before {name} ended. {sandbox.reason}")
        if name == "repro" and command.exit_code and self._file and not self._file.is_text:
            tail.add(_NOT_TEXT_NOTE)

        seconds, timed_out = round(time.monotonic() - began, 2), command.state == "timed_out"
        self.report.steps.append(
            step := Step(self._side, name, command.exit_code, timed_out, seconds, tail.as_text())
        )
        if self._on_step:
            self._on_step(step)
        return step


@contextlib.asynccontextmanager
async def _temporary_sandbox(
    client: AsyncClient | None, options: CreateOptions
) -> AsyncIterator[AsyncSandbox]:
    """Deletes the sandbox on exit. The create request outlives an interruption, so no sandbox is left behind."""
    creating = asyncio.create_task(AsyncSandbox.create(client=client, **options))

    async def delete() -> None:
        sandbox = await AsyncSandbox.named(options["name"] or "", client=client)
        while True:
            create_had_ended = creating.done()
            try:
                await sandbox.delete()
                break
            except NotFound:
                if create_had_ended:
                    break
                await asyncio.wait([creating], timeout=0.2)
        creating.cancel()
        await asyncio.gather(creating, return_exceptions=True)

    try:
        yield await asyncio.shield(creating)
    finally:
        deleting = asyncio.create_task(delete())
        try:
            await asyncio.shield(deleting)
        finally:
            await deleting
