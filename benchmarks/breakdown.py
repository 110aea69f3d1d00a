"""Shows where a create spends its time, by making the same requests through the SDK and directly to the host."""

import time
from collections.abc import Iterator
from uuid import uuid4

from benchmarks.support.comparison import Comparison, timed
from benchmarks.support.installation import MACHINE_SIZE, RunningInstallation, running
from hypervisor.protocol.messages import CommandSpec, RunSpec
from sandglass import Sandbox

ECHO = ["echo", "hello"]


def create() -> Iterator[Comparison]:
    for name, backend, count, rounds in (
        ("gVisor, warm pool", "gvisor", "4", 12),
        ("gVisor, empty pool", "gvisor", "0", 7),
        ("microVM, empty pool", "qemu", "0", 7),
    ):
        with running(backend, SANDGLASS_WARM_SANDBOXES=count) as live:
            _through_the_sdk(live)
            samples = zip(
                *((*_through_the_sdk(live), *_directly_on_the_host(live)) for _ in range(rounds)), strict=True
            )
            start, command, host_start, host_command = map(list, samples)
        yield Comparison(f"The host's part of a start, {name}", "The whole request", None, host_start, start)
        yield Comparison(
            f"The host's part of the first command, {name}", "The whole request", None, host_command, command
        )


def _through_the_sdk(live: RunningInstallation) -> tuple[float, float]:
    live.wait_until_quiet()
    began = time.perf_counter()
    with Sandbox.create(client=live.client) as box:
        return time.perf_counter() - began, timed(lambda: box.exec(ECHO))


def _directly_on_the_host(live: RunningInstallation) -> tuple[float, float]:
    spec = RunSpec(
        id=uuid4(),
        sandbox_id=uuid4(),
        host_name="direct",
        **vars(MACHINE_SIZE),
        disk_gib=20,
        may_create_disk=True,
        lease_seconds=60,
    )
    command = CommandSpec(id=uuid4(), argv=ECHO)

    def run() -> None:
        live.host.start_command(spec.id, command)
        assert live.host.command(spec.sandbox_id, command.id, wait_seconds=30).exit_code == 0

    live.wait_until_quiet()
    # The sweep would end a run that the database does not know.
    with live.without_sweeps():
        time.sleep(0.2)
        seconds = timed(lambda: live.host.start_run(spec)), timed(run)
        live.host.delete_sandbox(spec.sandbox_id)
    return seconds
