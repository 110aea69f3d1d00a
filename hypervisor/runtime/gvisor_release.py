"""Downloads gVisor's current release from its own apt repository, because Debian's runsc is years older."""

import os
import subprocess
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from hypervisor.protocol.errors import HostError

SILENCE_SECONDS = 15
DOWNLOAD_SECONDS = 600
MAX_KEY_BYTES = 2**20


@dataclass(frozen=True)
class Repository:
    url: str
    key_url: str
    # apt takes no other key, wherever `key_url` leads.
    fingerprint: str


GVISORS_OWN = Repository(
    "https://storage.googleapis.com/gvisor/releases",
    "https://gvisor.dev/archive.key",
    "6F1DF85E3A71C24918E727D56FC6D554E32BD943",
)


def download_release(repository: Repository, target: Path) -> None:
    """Extracts the package into `target`. None of its scripts run, and the machine's own apt is left alone."""
    with tempfile.TemporaryDirectory(prefix="sandglass-apt-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        try:
            with urllib.request.urlopen(repository.key_url, timeout=SILENCE_SECONDS) as response:
                (folder / "key.asc").write_bytes(response.read(MAX_KEY_BYTES))
        except OSError as error:
            raise HostError(f"its key could not be fetched ({getattr(error, 'reason', error)})") from None

        _configure_apt(folder, repository)
        _run(folder, "apt-get", "update", "--error-on=any")
        _run(folder, "apt-get", "download", "runsc")
        _run(folder, "dpkg-deb", "--extract", *folder.glob("*.deb"), target)


def _configure_apt(folder: Path, repository: Repository) -> None:
    for name in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (folder / name).mkdir(parents=True)
    options = f"arch=amd64 signed-by={folder}/key.asc,{repository.fingerprint}"
    (folder / "etc/apt/sources.list").write_text(f"deb [{options}] {repository.url} release main\n")
    (folder / "apt.conf").write_text(
        f'Dir "{folder}"; Dir::State::status "/dev/null"; Acquire::Retries "1";\n'
        f'Acquire::http::Timeout "{SILENCE_SECONDS}"; Acquire::https::Timeout "{SILENCE_SECONDS}";\n'
    )
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def _run(folder: Path, *argv: str | Path) -> None:
    environment = {"PATH": os.environ["PATH"], "APT_CONFIG": f"{folder}/apt.conf"}
    try:
        subprocess.run(
            argv,
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=DOWNLOAD_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise HostError(f"the download did not end within {DOWNLOAD_SECONDS} seconds") from None
    except subprocess.CalledProcessError as error:
        raise HostError(f"{argv[0]} failed ({' '.join(error.stderr.split())[-300:]})") from None
