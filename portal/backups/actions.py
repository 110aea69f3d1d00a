"""`sandglass-server backup` and `restore`. A backup is a folder, whose `backup.json` is written last."""

import argparse
import contextlib
import fcntl
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hypervisor.client.host import HostClient, HostError
from hypervisor.storage.backups import RECIPIENTS
from hypervisor.system.records import read_record, replace_file, write_record
from portal.backups.encryption import PROBE, check_identity, read_recipients, reading, writing
from portal.database.clients import PostgresClients
from portal.installation import STANDBY_NOTICE, Installation, Problem
from portal.services.stores import start_stores
from portal.services.supervisor import Supervisor
from portal.system import checks, data_directory
from portal.system.in_django import in_django
from portal.system.programs import search_path
from portal.system.service_user import service_user, switch_to_user
from portal.system.sudo import run_hypervisor

FORMAT = 2


def back_up(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()
    target, has_host = options.folder.absolute(), (installation.host.path / "host.json").exists()
    if not (installation.secret_key or has_host):
        raise Problem(f"{installation.path} holds no installation that you can read. Check --data.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Problem(f"{target} exists, and is not an empty folder. Name a new one.")
    recipients = options.encrypt_to and read_recipients(options.encrypt_to)
    if installation.secret_key:
        _refuse_wrong_key(installation)
    postgres = PostgresClients.find(installation) if installation.secret_key else None

    os.umask(0o077)
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    # The host copies its disks both before and after the dump, so the backup has every disk that the dump names.
    if has_host:
        _set_aside(installation)
    if recipients:
        replace_file(target / RECIPIENTS, recipients.encode())
        with writing(target, PROBE):
            pass
    if postgres:
        with keeping_layers(installation.files):
            _save_portal(installation, target, postgres)
    if has_host:
        run_hypervisor(installation, "save", str(target), *(["--no-images"] if options.no_images else []))

    sizes = {file.name: file.stat().st_size for file in target.iterdir()}
    write_record(
        target / "backup.json", {"format": FORMAT, "at": datetime.now(UTC).isoformat(), "files": sizes}
    )
    print(f"Saved {sum(sizes.values()) / 1e6:,.0f} MB to {target}.")
    if not recipients:
        print("It is not encrypted, and holds the secret key and everyone's files. --encrypt-to encrypts it.")


def restore(options: argparse.Namespace) -> None:
    source, installation = options.folder.absolute(), Installation.from_environment()
    manifest = _read_manifest(source)
    os.environ["PATH"] = search_path()
    parts = {name.removesuffix(".age") for name in manifest["files"]}
    for check in checks.BEFORE_UP if "database.dump" in parts else checks.BEFORE_HOST:
        check(installation)
    if installation.path.exists() and any(installation.path.iterdir()):
        raise Problem(
            f"{installation.path} is not empty. Restore into a new --data, so that nothing is lost."
        )
    identity = _checked_identity(source, options.identity) if RECIPIENTS in manifest["files"] else None
    if "database.dump" in parts and os.environ.get("DATABASE_URL"):
        PostgresClients.find(installation)

    data_directory.create_folders(installation, user := service_user())
    with data_directory.lock(installation):
        replace_file(unfinished := installation.unfinished_restore, b"")
        os.chown(unfinished, user.pw_uid, user.pw_gid)
        if "pool.tar" in parts:
            run_hypervisor(
                installation, "restore", str(source), *([f"--identity={identity}"] if identity else [])
            )
        if "database.dump" in parts:
            _restore_portal(installation, source, identity)
        unfinished.unlink()

    print(
        f"Restored the backup of {manifest['at'][:19]} UTC. Start Sandglass with --data {installation.path}."
    )
    if "database.dump" in parts:
        print(STANDBY_NOTICE)


def _set_aside(installation: Installation) -> None:
    try:
        HostClient(str(installation.host.socket)).stage_backup(afresh=True)
    except HostError as error:
        raise Problem(f"{error.message} A backup is taken while Sandglass runs.") from None


def _refuse_wrong_key(installation: Installation) -> None:
    """A backup that holds the wrong key for its database could be restored, but never started."""
    with in_django():
        from portal.secret_key.checking import refuse_wrong_key

        refuse_wrong_key(installation.secret_key)


def _save_portal(installation: Installation, target: Path, postgres: PostgresClients) -> None:
    with writing(target, "secret_key") as file:
        file.write(installation.secret_key.encode())
    with writing(target, "database.dump") as file:
        postgres.run("pg_dump", "--format=custom", stdout=file)
    with writing(target, "files.tar") as file, tarfile.open(fileobj=file, mode="w|") as archive:
        if installation.files.exists():
            _add_files(archive, installation.files)


@contextlib.contextmanager
def keeping_layers(files: Path) -> Iterator[None]:
    """While this lock is held, the portal deletes no layer, so the backup has all those that its dump names."""
    with contextlib.ExitStack() as stack:
        if files.exists():
            stack.callback(os.close, folder := os.open(files, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _add_files(archive: tarfile.TarFile, folder: Path) -> None:
    """Adds tasks' files and images. The work of unfinished jobs is left out, and so is a file that goes meanwhile."""
    for parent, folders, names in os.walk(folder):
        if Path(parent) == folder / "images" and "temporary" in folders:
            folders.remove("temporary")
        for path in (Path(parent), *(Path(parent, name) for name in names)):
            with contextlib.suppress(FileNotFoundError):
                archive.add(path, path.relative_to(folder), recursive=False)


def _checked_identity(source: Path, identity: Path | None) -> Path:
    if identity is None:
        raise Problem(
            f"{source} is encrypted. Pass --identity with the private key for one of the keys in its {RECIPIENTS}."
        )
    check_identity(source, identity := identity.expanduser().absolute())
    return identity


def _restore_portal(installation: Installation, source: Path, identity: Path | None) -> None:
    with reading(source, "secret_key", identity) as file:
        secret_key = file.read()

    with contextlib.ExitStack() as stack:
        dump, files = (
            stack.enter_context(reading(source, name, identity)) for name in ("database.dump", "files.tar")
        )
        switch_to_user(service_user(), needing=installation.path)
        replace_file(installation.portal / "secret_key", secret_key)
        replace_file(installation.standby_marker, b"")
        with tempfile.TemporaryDirectory(dir=installation.portal) as folder:
            if subprocess.run(["tar", "--extract", f"--directory={folder}"], stdin=files, cwd="/").returncode:
                raise Problem(f"The images and tasks' files in {source} could not be unpacked.")
            shutil.copytree(folder, installation.files, copy_function=shutil.move, dirs_exist_ok=True)

        supervisor = Supervisor(installation.logs)
        stack.callback(supervisor.stop)
        start_stores(installation, supervisor)
        # The restore is one transaction, so it leaves a database that already has tables unchanged.
        options = ("--single-transaction", "--no-owner", "--no-acl")
        PostgresClients.find(installation).run("pg_restore", *options, stdin=dump)


def _read_manifest(source: Path) -> dict[str, Any]:
    if not source.is_dir() or (manifest := read_record(source / "backup.json")) is None:
        raise Problem(f"{source} is not a finished backup: it has no backup.json.")
    if manifest["format"] > FORMAT:
        raise Problem(f"{source} was written by a newer Sandglass. Upgrade this one.")
    for name, size in manifest["files"].items():
        if not (source / name).is_file() or (source / name).stat().st_size != size:
            raise Problem(f"{source / name} is missing or incomplete. Copy the backup again.")
    return manifest
