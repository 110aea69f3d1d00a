"""`sandglass-server build-image`: rebuilds the guest image, with the newest packages and any extra ones."""

import argparse

from portal.installation import Installation
from portal.system import checks, data_directory
from portal.system.service_user import service_user
from portal.system.sudo import run_hypervisor


def main(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()
    for check in checks.BEFORE_HOST:
        check(installation)
    data_directory.create_folders(installation, service_user())

    changes = [f"--{verb}={name}" for verb in ("add", "remove") for name in _names(getattr(options, verb))]
    run_hypervisor(installation, "build-image", *changes)


def _names(words: list[str]) -> list[str]:
    return " ".join(words).replace(",", " ").split()
