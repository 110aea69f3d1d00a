"""Finds the Debian mirrors and apt options that this machine is configured with."""

import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

from hypervisor.image.recipe import SUITE

_INHERITED_OPTION = re.compile(r"Acquire::(https?::Proxy\S*|Check-Valid-Until|Check-Date) .*", re.IGNORECASE)


def source_lines() -> list[str]:
    """Empty where the machine has no Debian source, which leaves the choice to mmdebstrap."""
    if mirror := os.environ.get("SANDGLASS_DEBIAN_MIRROR"):
        return [f"deb {mirror} {SUITE} main"]

    if not (mirror := _mirror_labelled("Debian")):
        return []

    lines = [f"deb {mirror} {SUITE} main", f"deb {mirror} {SUITE}-updates main"]
    if security := _mirror_labelled("Debian-Security"):
        lines.append(f"deb {security} {SUITE}-security main")
    return lines


def apt_options() -> list[str]:
    return [line for line in _output_of("apt-config", "dump") if _INHERITED_OPTION.fullmatch(line)]


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _mirror_labelled(label: str) -> str | None:
    addresses = _output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}")
    return next((address for address in addresses if urlsplit(address).scheme in ("http", "https")), None)


def _output_of(*argv: str) -> list[str]:
    if not shutil.which(argv[0]):
        return []
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.splitlines()
