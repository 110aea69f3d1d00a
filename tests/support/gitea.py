"""A real Gitea on loopback, as a git host and an OpenID provider. Run as a module, it installs it."""

import asyncio
import base64
import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

SPEC = "gitea 1.25.*"
PREFIX = Path(sys.prefix) / "gitea"
PROGRAM = PREFIX / "bin/gitea"
PASSWORD = "only-for-tests"

_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[cron.update_checker]
ENABLED = false
[repository]
DISABLED_REPO_UNITS = repo.wiki, repo.projects, repo.packages, repo.actions
[log]
LEVEL = Error
"""


class Gitea:
    def __enter__(self):
        from tests.support.waiting import eventually

        self._folder = Path(tempfile.mkdtemp(prefix="sandglass-gitea-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (self._folder / "app.ini").write_text(_SETTINGS.format(folder=self._folder, port=port))

        self.url = f"http://127.0.0.1:{port}"
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", auth=("keeper", PASSWORD), timeout=60, trust_env=False
        )
        self._run("migrate")
        self._run(
            *("admin", "user", "create", "--admin", "--username=keeper", f"--password={PASSWORD}"),
            *("--email=keeper@example.com", "--must-change-password=false"),
        )
        self._process = subprocess.Popen(self._argv("web"), env=self._environment())
        eventually(self._is_up, seconds=120)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def add_user(self, name):
        self.post(
            "/admin/users",
            username=name,
            email=f"{name}@example.com",
            password=PASSWORD,
            must_change_password=False,
        )

    def add_project(self, *, private=True):
        return Project(self, private=private)

    @functools.cached_property
    def token(self):
        return self.post("/users/keeper/tokens", name="tests", scopes=["write:repository", "write:issue"])[
            "sha1"
        ]

    def _is_up(self):
        with contextlib.suppress(httpx.TransportError):
            return self.api.get("/version").is_success
        return False

    def _run(self, *arguments):
        subprocess.run(self._argv(*arguments), env=self._environment(), check=True, stdout=subprocess.DEVNULL)

    def _argv(self, *arguments):
        return [PROGRAM, f"--config={self._folder}/app.ini", f"--work-path={self._folder}", *arguments]

    def _environment(self):
        return {"PATH": os.environ["PATH"], "HOME": str(self._folder), "USER": "root"}


class Project:
    BUGGY = "def add(a, b):\n    return a - b\n"
    FIXED = BUGGY.replace("-", "+")

    def __init__(self, gitea, *, private):
        self._gitea, name = gitea, f"calc-{os.urandom(4).hex()}"
        gitea.post("/user/repos", name=name, private=private, auto_init=True, default_branch="main")
        self.path, self.url, self.token = f"/repos/keeper/{name}", f"{gitea.url}/keeper/{name}", gitea.token
        self.commit("main", {"calc.py": self.BUGGY, ".gitignore": "__pycache__\n"})

    def commit(self, branch, files):
        """Commits files to `main`, or to a new branch from `main`."""
        changes = [
            {"operation": "upload", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        new = {} if branch == "main" else {"new_branch": branch}
        self._gitea.post(f"{self.path}/contents", branch="main", files=changes, **new)

    def get(self, path):
        return self._gitea.api.get(self.path + path).raise_for_status().json()

    def read(self, path, ref):
        return self._gitea.api.get(f"{self.path}/raw/{path}", params={"ref": ref}).raise_for_status().content

    def refs(self):
        return {ref["ref"]: ref["object"]["sha"] for ref in self.get("/git/refs")}


async def install():
    import rattler

    with tempfile.TemporaryDirectory() as cache:
        gateway = rattler.Gateway(cache_dir=Path(cache, "index"))
        records = await rattler.solve(
            ["conda-forge"], [SPEC], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        # Gitea needs only the machine's C library and git.
        wanted = [record for record in records if record.name.normalized == "gitea"]
        await rattler.install(wanted, PREFIX, cache_dir=Path(cache, "packages"), show_progress=False)


if __name__ == "__main__" and not PROGRAM.exists():
    print("Installing Gitea from conda-forge, for the tests.", file=sys.stderr)
    asyncio.run(install())
