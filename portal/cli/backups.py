"""`sandglass-server backup` and `restore`. A backup is a folder, whose `backup.json` is written last."""

import argparse
import os
import shutil
import subprocess
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from hypervisor.api.client import HostClient, HostError
from hypervisor.records import flush, read_record, replace_file, write_record
from portal.cli import checks, data_directory
from portal.cli.programs import postgres_programs, search_path
from portal.cli.service_user import become, service_user
from portal.cli.stores import start_stores
from portal.cli.sudo import run_hypervisor
from portal.cli.supervisor import Supervisor
from portal.installation import Installation, Problem

FORMAT = 1


def back_up(arguments: list[str]) -> None:
    parser = _parser("backup", "Save this machine's part of a running installation to a new folder.")
    parser.add_argument("--no-images", action="store_true", help="leave out the images, which never change")
    options, installation = parser.parse_args(arguments), Installation.from_environment()
    target, has_host = options.folder.absolute(), (installation.host.path / "host.json").exists()
    secret_key = os.environ.get("SANDGLASS_SECRET_KEY") or installation.remembered("secret_key")
    if not (secret_key or has_host):
        raise Problem(f"{installation.path} holds no installation that you can read. Check --data.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Problem(f"{target} exists, and is not an empty folder. Name a new one.")

    os.umask(0o077)
    target.mkdir(parents=True, exist_ok=True)
    # Disks are set aside before the dump and after it, so none that the database knows of is missed.
    if has_host:
        _set_aside(installation)
    if secret_key:
        _save_portal(installation, target, secret_key)
    if has_host:
        run_hypervisor(installation, "save", str(target), *(["--no-images"] if options.no_images else []))

    sizes = {file.name: file.stat().st_size for file in target.iterdir()}
    write_record(
        target / "backup.json", {"format": FORMAT, "at": datetime.now(UTC).isoformat(), "files": sizes}
    )
    print(
        f"Saved {sum(sizes.values()) / 1e6:,.0f} MB to {target}. It holds keys and everyone's files: guard it."
    )


def restore(arguments: list[str]) -> None:
    source = (
        _parser("restore", "Unpack a backup into an empty data directory.")
        .parse_args(arguments)
        .folder.absolute()
    )
    installation, manifest = Installation.from_environment(), _read_manifest(source)
    os.environ["PATH"] = search_path()
    for check in checks.BEFORE_UP:
        check(installation)
    if installation.path.exists() and any(installation.path.iterdir()):
        raise Problem(
            f"{installation.path} is not empty. Restore into a new --data, so that nothing is lost."
        )

    data_directory.lay_out(installation, user := service_user())
    with data_directory.lock(installation):
        replace_file(unfinished := installation.unfinished_restore, b"")
        os.chown(unfinished, user.pw_uid, user.pw_gid)
        if "pool.tar" in manifest["files"]:
            run_hypervisor(installation, "restore", str(source))
        if "database.dump" in manifest["files"]:
            secret_key = (source / "secret_key").read_bytes()
            with (source / "database.dump").open("rb") as dump, (source / "files.tar").open("rb") as files:
                become(user, needing=installation.path)
                _restore_portal(installation, secret_key, dump, files)
        unfinished.unlink()
    print(
        f"Restored the backup of {manifest['at'][:19]} UTC. Start Sandglass with --data {installation.path}."
    )


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"sandglass-server {name}", description=description)
    parser.add_argument("folder", type=Path)
    return parser


def _set_aside(installation: Installation) -> None:
    try:
        HostClient(str(installation.host.socket)).set_aside(afresh=True)
    except HostError as error:
        raise Problem(f"{error.message} A backup is taken while Sandglass runs.") from None


def _save_portal(installation: Installation, target: Path, secret_key: str) -> None:
    with (target / "database.dump").open("wb") as dump:
        _postgres(installation, "pg_dump", "--format=custom", stdout=dump)
    with tarfile.open(target / "files.tar", "w") as archive:
        if installation.files.exists():
            archive.add(installation.files, ".")
    replace_file(target / "secret_key", secret_key.encode())
    for name in ("database.dump", "files.tar"):
        flush(target / name)


def _restore_portal(installation: Installation, secret_key: bytes, dump: IO[bytes], files: IO[bytes]) -> None:
    replace_file(installation.portal / "secret_key", secret_key)
    with tempfile.TemporaryDirectory(dir=installation.portal) as folder:
        subprocess.run(["tar", "--extract", f"--directory={folder}"], stdin=files, cwd="/", check=True)
        shutil.copytree(folder, installation.files, dirs_exist_ok=True)

    supervisor = Supervisor(installation.logs)
    try:
        start_stores(installation, supervisor)
        # In one transaction, so a database that has tables already is left as it is.
        _postgres(installation, "pg_restore", "--single-transaction", "--no-owner", "--no-acl", stdin=dump)
    finally:
        supervisor.stop()


def _postgres(installation: Installation, program: str, *options: str, **streams: Any) -> None:
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    # Others can read a command line, so the password goes in the environment.
    target: dict[str, Any] = conninfo_to_dict(
        os.environ.get("DATABASE_URL") or installation.private_database_url
    )
    environment = os.environ | ({"PGPASSWORD": target.pop("password")} if "password" in target else {})
    folder = postgres_programs()
    if not (path := str(folder / program) if folder else shutil.which(program)):
        raise Problem(f"{program} is missing. Install it with: sudo apt-get install postgresql-client")

    argv = [path, *options, f"--dbname={make_conninfo(**target)}"]
    result = subprocess.run(argv, env=environment, stderr=subprocess.PIPE, cwd="/", check=False, **streams)
    if result.returncode:
        raise Problem(result.stderr.decode(errors="replace").strip())


def _read_manifest(source: Path) -> dict[str, Any]:
    if not source.is_dir() or (manifest := read_record(source / "backup.json")) is None:
        raise Problem(f"{source} is not a finished backup: it has no backup.json.")
    if manifest["format"] > FORMAT:
        raise Problem(f"{source} was written by a newer Sandglass. Upgrade this one.")
    for name, size in manifest["files"].items():
        if not (source / name).is_file() or (source / name).stat().st_size != size:
            raise Problem(f"{source / name} is missing or cut short. Copy the backup again.")
    return manifest
