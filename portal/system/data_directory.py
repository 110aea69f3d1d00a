"""Creates and locks a data directory, and writes the files that `up` keeps there."""

import fcntl
import os
import pwd
import secrets
import stat
from typing import TextIO

from hypervisor.system.records import replace_file, write_record
from portal.installation import FORMAT, Installation, Problem


def create_folders(installation: Installation, user: pwd.struct_passwd) -> None:
    path = installation.path
    umask = os.umask(0o066)
    path.mkdir(parents=True, exist_ok=True)
    os.umask(umask)
    if user.pw_uid != os.geteuid():
        path.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IXOTH)

    if not installation.marker.exists():
        folders = (installation.portal, installation.postgres, installation.sockets, installation.logs)
        if taken := [folder for folder in (*folders, installation.host.path) if folder.exists()]:
            raise Problem(f"{taken[0]} exists, and is not Sandglass's. Choose an empty folder for --data.")
        write_record(installation.marker, {"format": FORMAT, "uid": os.geteuid()})

    for folder in (installation.portal, installation.postgres, installation.sockets, installation.logs):
        folder.mkdir(mode=0o700, exist_ok=True)
        os.chown(folder, user.pw_uid, user.pw_gid)


def lock(installation: Installation, *, advice: str = "Stop it, or give this one another --data.") -> TextIO:
    """Locks the data directory against a second Sandglass, until the returned file is closed."""
    file = installation.marker.open()
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        url = installation.remembered("public_url")
        raise Problem(
            f"Sandglass is already running from {installation.path}{f', at {url}' if url else ''}. {advice}"
        ) from None
    return file


def open_owner_env(installation: Installation) -> TextIO:
    """Call this before dropping root's privileges, so that the file belongs to whoever ran `up`."""
    return open(os.open(installation.owner_env, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+")


def update_owner_env(file: TextIO, **values: str) -> None:
    file.seek(0)
    before = dict(line.split("=", 1) for line in file.read().splitlines() if "=" in line)
    after = before | {name: value for name, value in values.items() if value}
    if after != before:
        file.seek(0)
        file.writelines(f"{name}={value}\n" for name, value in after.items())
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def remember_settings(installation: Installation, *, public_url: str) -> None:
    replace_file(installation.portal / "public_url", public_url.encode())
    replace_file(installation.portal / "files_folder", os.environb.get(b"SANDGLASS_FILES", b""))
    if not installation.remembered("secret_key"):
        replace_file(installation.portal / "secret_key", secrets.token_urlsafe(48).encode())
