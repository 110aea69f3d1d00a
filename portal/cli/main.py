"""`sandglass-server`: dispatches to the commands that run without Django, and otherwise to Django's own."""

import argparse
import gc
import os
import sys
from pkgutil import resolve_name

from portal.installation import Problem
from portal.system.in_django import in_django

# For each command: the function that does the work, and its description.
_WITHOUT_DJANGO = {
    "up": ("portal.services.up:main", "Run everything on this machine, in the foreground."),
    "host": (
        "portal.services.remote_host:main",
        "Run sandboxes on this machine, in the foreground, for a portal on another machine.",
    ),
    "doctor": ("portal.doctor:main", "Check this machine, and say how to fix each problem."),
    "build-image": (
        "portal.services.build_image:main",
        "Rebuild the guest image, with the newest packages and any extra ones.",
    ),
    "backup": (
        "portal.backups.actions:back_up",
        "Back up this machine's part of a running installation to a new folder.",
    ),
    "restore": ("portal.backups.actions:restore", "Unpack a backup into an empty data directory."),
    "rotate-key": (
        "portal.secret_key.actions:main",
        "Replace the secret key, while every portal is stopped.",
    ),
}

_HELP = """\
usage: sandglass-server COMMAND [--data DIR] [options]

  up              Run everything on this machine, in the foreground
  doctor          Check this machine, and say how to fix each problem
  build-image     Rebuild the guest image, optionally with extra packages
  backup, restore Back up the database, keys and disks, or restore a backup
  take-over       Let a restored copy take the place of its original
  rotate-key      Replace the secret key
  host            Run sandboxes on this machine for a portal on another machine
  hosts           List the hosts. Also add-host, drain-host and revoke-host
  add-member      Give someone a role in a workspace
  credit          Grant, refund or adjust a workspace's credit
  set-allowance   Change a workspace's monthly allowance
  set-prices      Change, schedule or list prices
  verify-ledger   Recompute every balance, to check the ledger
  demo            Fill a demo workspace with generated usage
  set-limits      Change how much a workspace may run and store
  sign-in-link    Print a one-time sign-in link
  recover-account Remove a lost password and second factor. Also lift-sign-in-rule
  set-operator    Give someone access to the Operations pages

`sandglass-server COMMAND --help` lists a command's options. `sandglass-server help` also lists Django's commands."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="sandglass-server", add_help=False, allow_abbrev=False)
    parser.add_argument("--data")
    options, arguments = parser.parse_known_args()
    if options.data:
        os.environ["SANDGLASS_DATA"] = os.path.abspath(os.path.expanduser(options.data))
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

    try:
        _run(*arguments)
    except (Problem, OSError) as problem:
        sys.exit(str(problem))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(command: str = "--help", *arguments: str) -> None:
    if command in ("-h", "--help"):
        print(_HELP)
    elif command in _WITHOUT_DJANGO:
        _run_without_django(command, *arguments)
    else:
        _run_in_django(command if command.startswith("-") else command.replace("-", "_"), *arguments)


def _run_without_django(command: str, *arguments: str) -> None:
    """Each module is imported only when its command runs, since some take a second."""
    function, description = _WITHOUT_DJANGO[command]
    parser = argparse.ArgumentParser(prog=f"sandglass-server {command}", description=description)
    resolve_name(f"portal.cli.arguments:{command.replace('-', '_')}")(parser)
    options = parser.parse_args(arguments)
    resolve_name(function)(options)


def _run_in_django(*arguments: str) -> None:
    # Importing and migrating make many lasting objects, which the default of 700 would walk over and over.
    gc.set_threshold(50_000)
    from django.core.management import execute_from_command_line

    with in_django():
        execute_from_command_line(["sandglass-server", *arguments])
    # Skips the garbage collection at exit, which would walk every imported module.
    gc.freeze()
