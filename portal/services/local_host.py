"""Prepares and starts the host daemon on this machine, for both `up` and `host`."""

import argparse

from hypervisor.network.mirrors import Mirrors, find_mirrors
from portal.installation import Installation
from portal.services.supervisor import Service
from portal.system.sudo import hypervisor_command, run_hypervisor


def prepare(installation: Installation, options: argparse.Namespace) -> None:
    mirrors = Mirrors() if options.no_mirrors else find_mirrors()
    if mirrors.addresses:
        opened = ", ".join(f"{opening.network[0]}:{opening.port}" for opening in mirrors.openings())
        print(
            f"This machine gets its packages from an internal mirror, so sandboxes may reach {opened}. "
            "Sandboxes get the mirror's settings without credentials. --no-mirrors turns this off.",
            flush=True,
        )
    run_hypervisor(
        installation, "prepare", f"--backend={options.backend}", f"--mirrors={mirrors.model_dump_json()}"
    )


def service(installation: Installation, *, portal_uid: int) -> Service:
    return Service(
        "host", hypervisor_command(installation, "supervise", f"--portal-uid={portal_uid}"), privileged=True
    )
