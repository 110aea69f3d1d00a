"""Many connections leave nothing behind, and a guest that hangs delays nobody else."""

import asyncio
import os
import re
import signal

import pytest

from benchmarks.support.connections import ECHO_SERVER, echo_on_many
from benchmarks.support.processes import gvisor_kernel_of, open_files_of
from portal.installation import Installation
from sandglass import AsyncClient, AsyncSandbox, Client, SandglassError
from tests.support.clients import Typist
from tests.support.waiting import eventually

WAITING = 70


def test_a_thousand_connections_at_once_work_and_leave_one_audit_row_and_nothing_else(live):
    sandbox, servers = live.create(), [live.service("portal.server.daphne"), live.service(" serve ")]
    next(iter(sandbox.exec(["python3", "-c", ECHO_SERVER, "3000"], background=True)))
    # The connections use up a token's rate limit, which other tests need.
    environment = live.environment | {"SANDGLASS_TOKEN": live.client.create_token("forwarder").token}

    def open_in_the_guest():
        return int(sandbox.exec("ls /proc/1/fd | wc -l").stdout)

    before = open_in_the_guest(), open_files_of(servers)
    with live.spawn("sandboxes", "forward", sandbox.name, "0:3000", env=environment) as cli:
        try:
            echo_on_many(int(re.search(rb":(\d+) forwards", cli.stderr.readline())[1]), 1000)
            eventually(lambda: open_in_the_guest() <= before[0] and open_files_of(servers) < before[1] + 50)
        finally:
            cli.terminate()

    assert [event.action for event in sandbox.activity().events].count("port.connect") == 1
    assert not any("connect" in command.command for command in sandbox.commands())


def test_a_hung_guest_delays_neither_another_sandbox_nor_a_revocation(live):
    hung, other = live.create(), live.create()
    token = live.client.create_token("doomed")
    doomed = Typist(live, other.name, Client(live.url, token.token))
    doomed.run(b"true")

    async def scenario():
        box = await AsyncSandbox.named(hung.id, client=AsyncClient(live.url, live.token))
        calls = (lambda: box.exec("true"), lambda: box.exists("."), lambda: box.upload("note", "x"))
        waiting = [asyncio.create_task(call()) for call in calls for _ in range(WAITING)]
        await asyncio.to_thread(eventually, lambda: len(hung.commands()) == WAITING)
        try:
            await asyncio.to_thread(use_the_other_sandbox)
            assert not any(task.done() for task in waiting)
        finally:
            os.kill(kernel, signal.SIGCONT)
        await asyncio.gather(*waiting)

    def use_the_other_sandbox():
        other.upload("note", "passed")
        assert (other.exists("note"), other.exec("cat note").stdout) == (True, "passed")
        live.client.revoke_token(token.id)
        with pytest.raises(SandglassError):
            doomed.read_until(b"never")

    os.kill(kernel := gvisor_kernel_of(Installation(live.data).host.runs, hung.id), signal.SIGSTOP)
    try:
        asyncio.run(scenario())
    finally:
        os.kill(kernel, signal.SIGCONT)
