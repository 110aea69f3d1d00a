"""Runs an installation's private PostgreSQL and Redis, on Unix sockets that only the service user can reach."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from portal.installation import DATABASE_NAME, Installation, Problem
from portal.services.supervisor import Service, Supervisor
from portal.system.programs import postgres_programs


def start_stores(installation: Installation, supervisor: Supervisor) -> None:
    """Starts each of the two servers, unless `DATABASE_URL` or `REDIS_URL` names an external one."""
    if not os.environ.get("REDIS_URL"):
        supervisor.add(_redis(installation))
        supervisor.wait_until("redis", lambda: is_listening(installation.redis_socket))

    if not os.environ.get("DATABASE_URL"):
        programs = _ensure_cluster(installation.postgres)
        supervisor.add(_postgres(installation, programs))
        pg_isready = [
            f"{programs}/pg_isready",
            "-q",
            f"--host={installation.sockets}",
            "-p",
            "5432",
            "-U",
            DATABASE_NAME,
        ]
        supervisor.wait_until(
            "postgres", lambda: subprocess.run(pg_isready, cwd="/", check=False).returncode == 0
        )


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _redis(installation: Installation) -> Service:
    # Redis saves nothing to disk, because a sweep can send again whatever it loses.
    options = [
        "--port",
        "0",
        "--unixsocket",
        str(installation.redis_socket),
        "--save",
        "",
        "--loglevel",
        "warning",
    ]
    return Service("redis", ["redis-server", *options])


def _postgres(installation: Installation, programs: Path) -> Service:
    settings = [
        "listen_addresses=",
        "port=5432",
        f'unix_socket_directories="{installation.sockets}"',
        "jit=off",
    ]
    argv = [str(programs / "postgres"), "-D", str(installation.postgres / "data")]
    return Service("postgres", [*argv, *(f"--{setting}" for setting in settings)], stop_signal=signal.SIGINT)


def _ensure_cluster(directory: Path) -> Path:
    """Creates the database cluster if it is missing. Returns the folder of the programs for its version."""
    data, unfinished = directory / "data", directory / "draft"
    version = (data / "PG_VERSION").read_text().strip() if data.exists() else None
    programs = postgres_programs(version)
    if programs is None:
        raise Problem(
            f"The database needs PostgreSQL {version}. Install it: sudo apt-get install postgresql-{version}"
        )

    if version is None:
        shutil.rmtree(unfinished, ignore_errors=True)
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", f"--username={DATABASE_NAME}"]
        _run(programs / "initdb", *options, unfinished)
        _run(
            programs / "postgres",
            "--single",
            "-D",
            unfinished,
            "postgres",
            text=f"CREATE DATABASE {DATABASE_NAME}\n",
        )
        unfinished.rename(data)
    return programs


def _run(*argv: str | Path, text: str = "") -> None:
    result = subprocess.run(argv, input=text, capture_output=True, text=True, cwd="/", check=False)
    if result.returncode:
        raise Problem(f"The database could not be created:\n{result.stderr.strip()}")
