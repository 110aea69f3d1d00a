"""A whole installation, started by `up` and used through the CLI, as people use it."""

import json
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psycopg
from django.urls import reverse
from websockets.sync.client import connect

from benchmarks.support.processes import children_of, command_line, descendants_of
from portal.installation import Installation
from sandglass import Client, Drive, Image, Sandbox, Snapshot
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.processes import processes_using
from tests.support.waiting import eventually
from workspaces.auth.digests import digest_of

PROGRAMS = Path(sys.executable).parent
PASSWORD = "correct horse battery"


class Browser(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, follow_redirects=True, timeout=60, trust_env=False)

    def submit(self, path, **form):
        self.get(path)
        return self.post(path, data=form, headers=self.csrf_headers()).raise_for_status()

    def csrf_headers(self):
        return {"X-CSRFToken": next(value for name, value in self.cookies.items() if "csrf" in name)}


class Live:
    def __init__(self, backend, programs=PROGRAMS, options=(), expects_errors=False, **settings):
        self.options = [*options, *([f"--backend={backend}"] if backend else [])]
        self.expects_errors = expects_errors
        self.backend, self.programs, self.settings = (
            backend,
            programs,
            {"SANDGLASS_WARM_SANDBOXES": "1"} | settings,
        )
        # A closed parent, like /root, which the service user could not pass through by itself.
        self.folder = Path(tempfile.mkdtemp(prefix="sandglass-live-"))
        self.data = self.folder / "data"
        self.port = 0
        self.process = None
        self._others = []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        logs = "".join(path.read_text() for path in self.data.glob("logs/*.log"))
        eventually(lambda: not processes_using(self.folder))
        shutil.rmtree(self.folder)
        assert self.expects_errors or "Traceback" not in logs, logs[logs.find("Traceback") - 300 :][:6000]

    def up_argv(self):
        options = [f"--data={self.data}", f"--port={self.port}", "--ssh-port=0", *self.options]
        return [self.programs / "sandglass-server", "up", *options]

    def start(self):
        log = self.folder / "up.log"
        with log.open("w") as file:
            environment = PLAIN_ENVIRONMENT | self.settings
            self.process = subprocess.Popen(
                self.up_argv(), stdout=file, stderr=file, env=environment, cwd="/"
            )
        eventually(lambda: "Ctrl-C" in log.read_text() or self.process.poll() is not None, seconds=900)
        self.announcement = log.read_text()
        assert self.process.poll() is None, self.announcement

        owner = dict(line.split("=", 1) for line in (self.data / "owner.env").read_text().splitlines())
        self.url, self.token = owner["SANDGLASS_URL"], owner.get("SANDGLASS_TOKEN", "none")
        self.port = int(self.url.rpartition(":")[2])
        self.environment = PLAIN_ENVIRONMENT | owner | {"XDG_CONFIG_HOME": str(self.folder / "config")}
        self.client = Client(self.url, self.token)
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=self.headers, timeout=120, trust_env=False
        )

    def stop(self, number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(number)
            return self.process.wait(120)
        return None

    def spawn(self, *arguments, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.programs / "sandglass", *arguments], **defaults | {"env": self.environment} | options
        )

    def cli(self, *arguments, input=b"", **options):
        options = {"env": self.environment, "capture_output": True, "timeout": 240} | options
        return subprocess.run([self.programs / "sandglass", *arguments], input=input, check=False, **options)

    def json(self, *arguments):
        result = self.cli(*arguments, "--json")
        assert result.returncode == 0, result
        return json.loads(result.stdout)

    def exec(self, sandbox, *command, options=(), **more):
        return self.cli("sandboxes", "exec", sandbox, *options, "--", *command, **more)

    def manage(self, *arguments):
        argv = [self.programs / "sandglass-server", *arguments, f"--data={self.data}"]
        result = subprocess.run(
            argv, env=PLAIN_ENVIRONMENT | self.settings, cwd="/", capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result
        return result.stdout

    def query(self, sql, *parameters):
        with psycopg.connect(Installation(self.data).private_database_url) as database:
            cursor = database.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def create(self, name=None, **options):
        """Creates a small sandbox."""
        return Sandbox.create(client=self.client, name=name, **{"size": "1vcpu-2gb"} | options)

    def forget_size(self, name):
        """The product only retires a size, but later tests expect the usual list."""
        self.query("DELETE FROM sandboxes_size WHERE name = %s", name)
        self.query("DELETE FROM billing_sizeprice WHERE size = %s", name)

    def ensure_demo(self):
        if "demo" not in [workspace.name for workspace in self.client.workspaces()]:
            self.manage("demo")

    def shells_in(self, sandbox):
        return int(self.exec(sandbox, "pgrep", "-cfx", "/bin/bash --login").stdout)

    def sign_in_link(self, email="owner@localhost"):
        return re.search(r"http\S+", self.manage("sign-in-link", email))[0]

    def planted_sign_in_link(self, email):
        """For tests that only need to be signed in, since `sign_in_link` takes over a second."""
        secret = secrets.token_urlsafe(32)
        assert self.query(
            "INSERT INTO workspaces_signinlink (user_id, digest, expires_at) "
            "SELECT id, %s, now() + interval '1 day' FROM workspaces_user WHERE email = %s RETURNING id",
            digest_of(secret),
            email,
        )
        return self.url + reverse("sign_in_link", args=[secret])

    def join(self, email, role):
        """Brings someone in by an invitation, and logs a CLI in for them. Returns their browser and token."""
        link = self.client.invite(email, role=role).invitations[0].link
        browser = Browser(self.url)
        browser.submit(link, password=PASSWORD)
        login = self.api.post("/logins", json={"machine": "tests"}).json()
        browser.submit("/cli", code=login["code"], answer="approve")
        return browser, self.api.post("/logins/token", json={"secret": login["secret"]}).json()["token"]

    def new_workspace(self, name):
        """Creates a workspace, and returns a client for it that uses the first owner's token."""
        self.manage("add-member", "owner@localhost", "--role=owner", f"--workspace={name}")
        self._others.append(client := Client(self.url, self.token, name))
        return client

    def socket(self, path="stream", **options):
        options = {"additional_headers": self.headers, "proxy": None, "max_size": None} | options
        return connect(f"ws{self.url[4:]}/api/v1/{path}", **options)

    def service(self, words):
        """Returns the id of the process of `up` that has these words in its command line."""
        family = descendants_of if "serve" in words.split() else children_of
        return eventually(
            lambda: next((pid for pid in family(self.process.pid) if words in command_line(pid)), None)
        )

    def reset(self):
        """Deletes what a test has created, whether or not the test finished."""
        while self._others:
            _empty(self._others.pop())
        _empty(self.client)


def _empty(client):
    for made in [*Sandbox.list(client=client), *Drive.list(client=client), *Snapshot.list(client=client)]:
        made.delete()
    for image in Image.list(client=client):
        if not image.deleted:
            image.delete()
    client.empty_build_cache()
    for registry in client.registries():
        client.remove_registry(registry.host)
    for secret in client.secrets():
        client.delete_secret(secret.name)
    for repository in client.repositories():
        client.remove_repository(repository.id)
    for webhook in client.webhooks():
        client.delete_webhook(webhook.id)
