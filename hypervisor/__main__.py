"""The host's command line, which runs as root. `sandglass-server` calls it, through sudo when necessary."""

import argparse
import asyncio
import logging
import signal
import sys
from pathlib import Path

from hypervisor import doctor
from hypervisor.backends.choice import NAMES, choose_backend, choose_runsc
from hypervisor.daemon.supervisor import keep_running
from hypervisor.network.mirrors import Mirrors
from hypervisor.network.other_firewalls import advice_on_firewalls
from hypervisor.network.router import RouterNamespace
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import JsonFormatter
from hypervisor.runtime.package_hosts import package_hosts_of
from hypervisor.settings import Options
from hypervisor.storage.directory import HostDirectory


def prepare(directory: HostDirectory, options: argparse.Namespace) -> None:
    Options.from_environment()
    directory.create()
    mirrors = Mirrors.model_validate_json(options.mirrors)
    runtime = directory.ensure_runtime(add=[], remove=[], rebuild=False)
    directory.choose(mirrors=mirrors.model_dump(), package_hosts=mirrors.added_to(package_hosts_of(runtime)))
    with directory.opened_pool():
        print(f"Isolation: {asyncio.run(choose_backend(directory, options.backend))}.")
    _renew_runsc(directory)
    for advice in asyncio.run(advice_on_firewalls(RouterNamespace(directory.path, []).uplink)):
        print(advice)


def build_image(directory: HostDirectory, options: argparse.Namespace) -> None:
    directory.create()
    runtime = directory.ensure_runtime(add=options.add, remove=options.remove, rebuild=True)
    print(f"New sandboxes use the image {runtime.id}. Existing ones keep theirs.")
    _renew_runsc(directory)


def _renew_runsc(directory: HostDirectory) -> None:
    if directory.choices().get("backend") == "gvisor":
        print(f"runsc: {asyncio.run(choose_runsc(directory))}.")


def run_doctor(directory: HostDirectory, options: argparse.Namespace) -> None:
    async def is_healthy() -> bool:
        verdicts = set()
        async for verdict, text in doctor.examine(directory):
            print(f"{verdict:8} {text}", flush=True)
            verdicts.add(verdict)
        return "PROBLEM" not in verdicts

    sys.exit(0 if asyncio.run(is_healthy()) else 1)


def join(directory: HostDirectory, options: argparse.Namespace) -> None:
    from hypervisor.daemon.membership import Membership

    join_response = Membership(directory.path).join(
        options.url, options.token, address=options.address, port=options.port
    )
    print(
        f"Joined as {join_response.name}. The portal will call {join_response.address}. From now on, leave --join out."
    )


def save(directory: HostDirectory, options: argparse.Namespace) -> None:
    from hypervisor.storage import backups

    backups.save(directory, options.folder, with_images=not options.no_images)


def restore(directory: HostDirectory, options: argparse.Namespace) -> None:
    from hypervisor.storage import backups

    backups.restore(directory, options.folder, options.identity)


def serve(directory: HostDirectory, options: argparse.Namespace) -> None:
    # Imported here so that the supervisor process, which only restarts the daemon, never loads a web server.
    from hypervisor.daemon import serve

    (handler := logging.StreamHandler()).setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.getLogger("qemu.qmp").setLevel(logging.CRITICAL)
    asyncio.run(serve.serve(directory, portal_uid=options.portal_uid))


def supervise(directory: HostDirectory, options: argparse.Namespace) -> None:
    arguments = [str(directory.path), "serve", f"--portal-uid={options.portal_uid}"]
    keep_running([sys.executable, "-P", "-m", "hypervisor", *arguments])


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m hypervisor")
    parser.add_argument("directory", type=Path)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("prepare", help="build the image if it is missing, and choose the backend")
    command.add_argument("--backend", choices=NAMES, default="auto")
    command.add_argument("--mirrors", default="{}", metavar="JSON")
    command.set_defaults(run=prepare)

    command = commands.add_parser("build-image", help="build a new image for new sandboxes")
    command.add_argument("--add", action="append", default=[])
    command.add_argument("--remove", action="append", default=[])
    command.set_defaults(run=build_image)

    command = commands.add_parser("join", help="become a host of the portal at that address")
    command.add_argument("url")
    command.add_argument("token")
    command.add_argument("--address")
    command.add_argument("--port", type=int, required=True)
    command.set_defaults(run=join)

    for run, summary in (
        (save, "write the host's part of a backup"),
        (restore, "restore the host's part of a backup"),
    ):
        command = commands.add_parser(run.__name__, help=summary)
        command.add_argument("folder", type=Path)
        command.set_defaults(run=run)
        if run is save:
            command.add_argument("--no-images", action="store_true")
        else:
            command.add_argument("--identity", type=Path)

    commands.add_parser("doctor", help="boot a guest, and report").set_defaults(run=run_doctor)

    for run, summary in (
        (serve, "run the daemon"),
        (supervise, "keep the daemon running until stdin closes"),
    ):
        command = commands.add_parser(run.__name__, help=summary)
        command.add_argument("--portal-uid", type=int, default=0, help="who may use the API's socket")
        command.set_defaults(run=run)
    return parser


def main() -> None:
    options = make_parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.run(HostDirectory(options.directory.absolute()), options)
    except (HostError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
