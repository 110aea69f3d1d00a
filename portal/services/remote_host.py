"""`sandglass-server host`: runs sandboxes on this machine, in the foreground, for a portal on another machine."""

import argparse
import contextlib
import os

from hypervisor.client.host import HostClient, HostError
from portal.installation import Installation, Problem
from portal.services import addresses, local_host
from portal.services.stores import is_listening
from portal.services.supervisor import Supervisor, ignore_stop_signals, interrupt_on_stop_signals
from portal.system import checks, data_directory
from portal.system.programs import search_path
from portal.system.service_user import service_user
from portal.system.sudo import run_hypervisor


def main(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()
    os.environ["PATH"] = search_path()
    interrupt_on_stop_signals()
    if not options.join and not (installation.host.path / "membership.json").exists():
        raise Problem(
            "This machine has joined no portal. On the portal's machine, run `sandglass-server add-host NAME`."
        )

    for check in checks.BEFORE_HOST:
        check(installation)
    data_directory.create_folders(installation, service_user())
    with data_directory.lock(installation), contextlib.suppress(KeyboardInterrupt):
        local_host.prepare(installation, options)
        if options.join:
            addresses.listen("0.0.0.0", options.port, option="--port").close()
            where = [f"--port={options.port}", *([f"--address={options.address}"] if options.address else [])]
            run_hypervisor(installation, "join", *options.join, *where)

        supervisor = Supervisor(installation.logs)
        try:
            supervisor.add(local_host.service(installation, portal_uid=os.geteuid()))
            supervisor.wait_until("host", lambda: is_listening(installation.host.socket))
            print(f"The host is running. Logs are in {installation.logs}. Ctrl-C stops it.", flush=True)
            supervisor.run_forever()
        finally:
            ignore_stop_signals()
            with contextlib.suppress(HostError):
                HostClient(str(installation.host.socket)).shut_down(pauses=True)
            supervisor.stop()
