"""Runs `pg_dump` and `pg_restore` in the server's major version, over a direct connection without a pooler."""

import os
import subprocess
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from portal import environment, service_urls
from portal.installation import Installation, Problem
from portal.system.programs import OLDEST_POSTGRES, postgres_client

_DIRECT = "SANDGLASS_DIRECT_DATABASE_URL"


@dataclass(frozen=True)
class PostgresClients:
    parameters: dict[str, Any]
    version: int

    @classmethod
    def find(cls, installation: Installation) -> "PostgresClients":
        """Raises a `Problem` unless the database answers directly, and both programs are installed in its version."""
        parameters, version, is_pooled = _inspect_server("DATABASE_URL", installation)
        if environment.text(_DIRECT):
            parameters, version, _ = _inspect_server(_DIRECT, installation)
        elif is_pooled:
            raise Problem(
                "DATABASE_URL leads to a pooler such as PgBouncer, in which a backup would leave settings that "
                f"break the portal's queries. Set {_DIRECT} to the address of PostgreSQL itself."
            )
        if version < OLDEST_POSTGRES:
            raise Problem(
                f"The database is PostgreSQL {version}. Sandglass needs {OLDEST_POSTGRES} or newer."
            )

        clients = cls(parameters, version)
        for program in ("pg_dump", "pg_restore"):
            clients._path(program)
        return clients

    def run(self, program: str, *options: str, **streams: Any) -> None:
        # Other users can read a command line, so the password goes in the environment.
        public = dict(self.parameters)
        variables = os.environ | ({"PGPASSWORD": public.pop("password")} if "password" in public else {})
        argv = [self._path(program), *options, f"--dbname={make_conninfo(**public)}"]
        result = subprocess.run(argv, env=variables, stderr=subprocess.PIPE, cwd="/", check=False, **streams)
        if result.returncode:
            raise Problem(result.stderr.decode(errors="replace").strip())

    def _path(self, program: str) -> str:
        """An older `pg_dump` refuses to run, and a newer one writes what this server cannot restore."""
        if path := postgres_client(program, self.version):
            return path
        raise Problem(
            f"The database is PostgreSQL {self.version}, so backups need {program} {self.version}. "
            f"Install it with: sudo apt-get install postgresql-client-{self.version}"
        )


def _inspect_server(name: str, installation: Installation) -> tuple[dict[str, Any], int, bool]:
    """Returns the parameters in the variable `name`, the server's major version, and whether a pooler is in use."""
    parameters = _parameters(service_urls.database(name, installation.private_database_url))
    try:
        with psycopg.connect(**parameters) as connection:
            # A pooler reports a made-up process id when a client connects.
            real_id = connection.execute("SELECT pg_backend_pid()").fetchone()
            return (
                parameters,
                connection.info.server_version // 10000,
                real_id != (connection.info.backend_pid,),
            )
    except psycopg.Error as error:
        raise Problem(f"The database of {name} did not answer: {str(error).strip()}") from None


def _parameters(config: dict[str, Any]) -> dict[str, Any]:
    names = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return dict(config["OPTIONS"]) | {name: config[key] for key, name in names.items() if config[key]}
