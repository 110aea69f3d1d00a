"""The programs that Sandglass needs from the system, and the Debian packages that have them.

`scripts/setup` runs this file with the system's Python, before anything is installed, and it prints
the missing packages. So it imports only the standard library.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

_SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"
OLDEST_POSTGRES = 15
_DEBIAN_POSTGRES = Path("/usr/lib/postgresql")

_PACKAGE_OF = {
    "age": "age",
    "mke2fs": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "losetup": "mount",
    "mmdebstrap": "mmdebstrap",
    "setpriv": "util-linux",
    "ip": "iproute2",
    "nft": "nftables",
    "/etc/ssl/certs/ca-certificates.crt": "ca-certificates",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}


def search_path() -> str:
    """PATH with the system folders added, because an ordinary user's PATH lacks programs such as `nft`."""
    return f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".lstrip(":")


def postgres_programs(version: str | None = None) -> Path | None:
    """The folder with `initdb` and `postgres` in the given version, or in the newest if none is given."""
    folders = {path.parent.parent.name: path.parent for path in _DEBIAN_POSTGRES.glob("*/bin/initdb")}
    usable = [name for name in folders if name.isdecimal() and int(name) >= OLDEST_POSTGRES]
    if folder := folders.get(version or max(usable, key=int, default="")):
        return folder

    on_path = shutil.which("initdb")
    return Path(on_path).resolve().parent if on_path else None


def postgres_client(program: str, version: int) -> str | None:
    """The path of `pg_dump` or `pg_restore` in that major version, from Debian or on the PATH."""
    places = (_DEBIAN_POSTGRES / f"{version}/bin", postgres_programs(str(version)), *os.get_exec_path())
    for place in places:
        if place and (path := shutil.which(program, path=place)):
            answer = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
            if re.search(rf"\(PostgreSQL\) {version}(?!\d)", answer):
                return path
    return None


def missing_packages(*, with_stores: bool = True) -> list[str]:
    wanted = dict(_PACKAGE_OF)
    if with_stores and not os.environ.get("REDIS_URL"):
        wanted["redis-server"] = "redis-server"
    if os.geteuid():
        wanted["sudo"] = "sudo"

    missing = {package for name, package in wanted.items() if not _is_present(name)}
    if with_stores and not os.environ.get("DATABASE_URL") and not postgres_programs():
        missing.add("postgresql")
    return sorted(missing)


def _is_present(name: str) -> bool:
    return os.path.exists(name) if name.startswith("/") else bool(shutil.which(name, path=search_path()))


if __name__ == "__main__":
    print(*missing_packages())
