"""The arguments of the commands that run before Django can."""

from argparse import ArgumentParser
from pathlib import Path

from hypervisor.backends.choice import NAMES
from portal.installation import Installation
from portal.services.addresses import port


def up(parser: ArgumentParser) -> None:
    default_data = Installation.from_environment().path
    parser.add_argument("--data", metavar="DIR", help=f"the data directory (default: {default_data})")
    parser.add_argument(
        "--port", type=port, default=8000, help="the port of the portal and the API (default: 8000)"
    )
    parser.add_argument(
        "--bind", default="127.0.0.1", metavar="ADDRESS", help="the address to listen on (default: loopback)"
    )
    parser.add_argument(
        "--ssh-port",
        type=port,
        default=2222,
        help="the port of the SSH gateway; 0 picks a free port (default: 2222)",
    )
    parser.add_argument(
        "--ssh-bind", metavar="ADDRESS", help="the SSH gateway's address (default: as --bind)"
    )
    parser.add_argument(
        "--owner", default="owner@localhost", metavar="EMAIL", help="the email address of the first account"
    )
    parser.add_argument("--no-host", action="store_true", help="run no sandboxes on this machine")
    _host_daemon(parser)


def host(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DIR", help="the data directory")
    parser.add_argument(
        "--join",
        nargs=2,
        metavar=("URL", "TOKEN"),
        help="join a portal, with the URL and token that `add-host` printed. Needed only once",
    )
    parser.add_argument(
        "--address", help="where the portal reaches this machine (default: the machine's own address)"
    )
    parser.add_argument(
        "--port", type=port, default=7443, help="the port that the portal calls (default: 7443)"
    )
    _host_daemon(parser)


def doctor(parser: ArgumentParser) -> None:
    """`doctor` takes no arguments."""


def build_image(parser: ArgumentParser) -> None:
    for option, purpose in (
        ("--add", "Debian 13 packages to add"),
        ("--remove", "packages to remove, from those that were added earlier"),
    ):
        parser.add_argument(option, nargs="+", action="extend", default=[], metavar="PACKAGE", help=purpose)


def backup(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument(
        "--no-images", action="store_true", help="leave out the guest images, which never change"
    )
    parser.add_argument(
        "--encrypt-to",
        action="append",
        metavar="KEY",
        help="an age or SSH public key, or a file of them. Repeat it for several: any one opens the backup",
    )


def restore(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the backup's folder")
    parser.add_argument(
        "--identity", type=Path, metavar="FILE", help="the private key of an encrypted backup"
    )


def rotate_key(parser: ArgumentParser) -> None:
    reasons = parser.add_mutually_exclusive_group()
    reasons.add_argument(
        "--leaked", action="store_true", help="also sign everyone out, and change the SSH host key"
    )
    reasons.add_argument(
        "--lost",
        action="store_true",
        help="continue without the old key, and give up everything that it encrypted",
    )


def _host_daemon(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend", choices=NAMES, default="auto", help="how sandboxes are isolated (default: auto)"
    )
    parser.add_argument(
        "--no-mirrors",
        action="store_true",
        help="keep this machine's internal package mirrors closed to sandboxes",
    )
