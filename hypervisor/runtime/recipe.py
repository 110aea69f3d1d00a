"""What goes into a runtime."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from hypervisor.protocol.errors import HostError

SUITE = "trixie"
NODE_SPEC = "nodejs 22.*"

# Raise this number when the build changes in a way that the package lists and overlay do not show.
REVISION = 2

GUEST_PACKAGES = """
    bash-completion bind9-host build-essential bzip2 ca-certificates curl file git git-lfs htop iproute2
    iputils-ping jq kmod less mount nano netbase netcat-openbsd openssh-client openssh-sftp-server
    patch pkgconf procps psmisc
    python-is-python3 python3 python3-dev python3-pip python3-venv ripgrep rsync sqlite3 sudo tmux
    ncurses-term tree unzip vim wget xz-utils zip zstd
""".split()  # noqa: SIM905

# These packages run a guest from outside, or become its tools. They are the same on every host.
RUNTIME_PACKAGES = """
    base-files busybox-static crun docker.io docker-buildx docker-cli docker-compose iptables
    linux-image-cloud-amd64 qemu-system-x86 runsc util-linux
""".split()  # noqa: SIM905

OVERLAY = Path(__file__).with_name("overlay")
HOST_CERTIFICATES = Path("/usr/local/share/ca-certificates")
MAX_EXTRA_PACKAGES = 500

_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")


@dataclass(frozen=True)
class Recipe:
    extra_packages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.extra_packages) > MAX_EXTRA_PACKAGES:
            raise HostError(f"An image takes at most {MAX_EXTRA_PACKAGES} extra packages.")

        for name in self.extra_packages:
            if not _PACKAGE_NAME.fullmatch(name):
                raise HostError(f"{name!r} is not the name of a Debian package, such as 'ffmpeg'.")

    @property
    def packages(self) -> list[str]:
        return sorted({*GUEST_PACKAGES, *self.extra_packages})

    def digest(self) -> str:
        """Identifies the recipe. Two builds have the same digest if they could differ only in package versions."""
        digest = hashlib.sha256(repr((REVISION, SUITE, NODE_SPEC, self.packages, RUNTIME_PACKAGES)).encode())
        for path in overlay_files() + host_certificates():
            digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest()[:12]


def overlay_files() -> list[Path]:
    return sorted(path for path in OVERLAY.rglob("*") if path.is_file())


def host_certificates() -> list[Path]:
    """Returns the CA certificates that this machine trusts in addition to its distribution's."""
    return sorted(path for path in HOST_CERTIFICATES.rglob("*.crt") if path.is_file())
