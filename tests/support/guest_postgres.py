"""Puts this machine's PostgreSQL into a sandbox, which then needs no network to get one."""

import functools
import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from portal.system.programs import search_path

FOLDER = "/opt/postgres"
# The guest's own C library is used.
_OF_GLIBC = re.compile(r"/(libc|libm|libresolv|ld-linux)[.-]")


def start_postgres(sandbox):
    """Returns the shell words that run `psql` on the new server."""
    programs = Path(shutil.which("initdb", path=search_path())).resolve().parent
    sandbox.upload_archive(FOLDER, _archive(programs))
    run = f"env LD_LIBRARY_PATH={FOLDER}/libraries {FOLDER}{programs}"

    created = sandbox.exec(f"{run}/initdb --no-sync --no-locale /tmp/data", user="sandbox")
    assert created.exit_code == 0, created.stderr
    sandbox.exec(f"{run}/postgres -D /tmp/data -k /tmp -c jit=off", user="sandbox", background=True)
    psql = f"{run}/psql --host=127.0.0.1 --user=sandbox --no-align --tuples-only postgres"
    assert sandbox.exec(f"until {psql} --command='SELECT 1'; do sleep 0.2; done", timeout=120).exit_code == 0
    return psql


@functools.cache
def _archive(programs):
    wanted = [programs / name for name in ("initdb", "postgres", "psql")]
    libraries = set(re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", *wanted], text=True)))
    modules = [programs.with_name("lib") / f"{name}.so" for name in ("plpgsql", "dict_snowball")]

    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", dereference=True) as archive:
        for path in (*wanted, *modules):
            archive.add(path)
        shared = Path("/usr/share/postgresql", programs.parent.name)
        archive.add(
            shared,
            filter=lambda entry: None if re.search("/(man|extension/(?!plpgsql))", entry.name) else entry,
        )
        for path in libraries:
            if not _OF_GLIBC.search(path):
                archive.add(path, f"libraries/{Path(path).name}")
    return buffer.getvalue()
