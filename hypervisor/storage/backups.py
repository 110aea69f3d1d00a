"""A host's part of a backup: its disks, drives and snapshots, and the images that they are based on."""

import contextlib
import os
import shlex
import shutil
from pathlib import Path

from hypervisor.client.host import HostClient
from hypervisor.runtime.store import RuntimeStore
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.memory import runtimes_under
from hypervisor.system.programs import run_blocking
from hypervisor.system.records import flush, read_record

_RECORDS = ("host.json", "membership.json", "tls.pem")
# The public keys that a backup is encrypted to. A backup without this file is not encrypted.
RECIPIENTS = "recipients.txt"
_TAR = ["tar", "--sparse", "--numeric-owner", "--xattrs", "--xattrs-include=*"]


def save(directory: HostDirectory, target: Path, *, with_images: bool) -> None:
    """Archives the copies that the daemon has staged, after staging any disk that was created since."""
    os.umask(0o077)
    HostClient(str(directory.socket)).stage_backup(afresh=False)
    staged = directory.pool.backup_staging
    try:
        for name in _RECORDS:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(directory.path / name, staged / name)
        if (recipients := target / RECIPIENTS).exists():
            _pack(staged, target / "pool.tar.age", _through_age(f"--recipients-file={recipients}"))
        else:
            _pack(staged, target / "pool.tar")
        if with_images:
            for image_id in runtimes_under(staged) | {directory.current_runtime().id}:
                runtime = RuntimeStore().get(image_id)
                _pack(
                    runtime.directory,
                    target / f"image-{image_id}.tar",
                    f"--exclude=./{runtime.boot_snapshots.name}",
                )
    finally:
        shutil.rmtree(staged)


def restore(directory: HostDirectory, source: Path, identity: Path | None = None) -> None:
    """Restores a backup. `identity` is the private key that decrypts an encrypted one."""
    runtimes = RuntimeStore().directory
    runtimes.mkdir(parents=True, exist_ok=True)
    for archive in source.glob("image-*.tar"):
        runtime = runtimes / archive.stem.removeprefix("image-")
        if not runtime.exists():
            shutil.rmtree(temporary := runtime.with_name(f".restoring-{runtime.name}"), ignore_errors=True)
            _unpack(archive, temporary)
            temporary.rename(runtime)

    directory.create()
    with directory.opened_pool():
        if identity:
            _unpack(source / "pool.tar.age", directory.pool.path, _through_age(f"--identity={identity}"))
        else:
            _unpack(source / "pool.tar", directory.pool.path)
        for name in _RECORDS:
            if (directory.pool.path / name).exists():
                shutil.move(directory.pool.path / name, directory.path / name)
        directory.hold_runtimes(needed := runtimes_under(directory.pool.path))
    os.sync()

    if missing := [name for name in needed if not read_record(runtimes / name / "image.json")]:
        print(f"These images are not in the backup. Copy them to {runtimes}: {', '.join(missing)}")


def _pack(folder: Path, archive: Path, *options: str) -> None:
    _tar(*options, "--create", f"--file={archive}", f"--directory={folder}", ".")
    flush(archive)


def _unpack(archive: Path, folder: Path, *options: str) -> None:
    folder.mkdir(exist_ok=True)
    _tar(*options, "--extract", "--preserve-permissions", f"--file={archive}", f"--directory={folder}")


def _through_age(option: str) -> str:
    """Returns the tar option that pipes through age. tar adds `-d` when it extracts, which tells age to decrypt."""
    return f"--use-compress-program=age {shlex.quote(option)}"


def _tar(*arguments: str) -> None:
    run_blocking(*_TAR, *arguments, failure="tar failed")
