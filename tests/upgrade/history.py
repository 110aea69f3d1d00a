"""An installation with a history: a team has used an earlier release on it, and taken a backup."""

import base64
import hashlib
import json
import random
import re
import subprocess
import time
from pathlib import Path

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from packaging.version import Version

from tests.settings import PLAIN_ENVIRONMENT
from tests.support.clients import Ssh
from tests.support.images import busybox
from tests.support.live import Browser, Live
from tests.support.registry import PASSWORD, USERNAME
from tests.support.waiting import eventually

SETTINGS = {
    "SANDGLASS_BOOT_SECONDS": "600",
    "SANDGLASS_GIT_INTERNAL": "127.0.0.1",
    "SANDGLASS_REGISTRIES_INTERNAL": "127.0.0.1",
    "SANDGLASS_WEBHOOKS_INTERNAL": "127.0.0.1",
    "SANDGLASS_MEMORY_OVERCOMMIT": "8",
    "SANDGLASS_WARM_SANDBOXES": "0",
}
FILE = random.Random(1).randbytes(1_500_000)
FILE_DIGEST = hashlib.sha256(FILE).hexdigest()
VARIABLE = 'it\'s "kept"\nüber all'

_PROGRAMS = Path(__file__).parent / "programs"


class History:
    """Only the release's own server, CLI and SDK take part in filling it."""

    def __init__(self, release, backend, folder, project, receiver):
        self.release, self.folder, self.project, self.receiver = release, folder, project, receiver
        self.live = Live(backend, programs=release, **SETTINGS)
        self.backup = folder / "backup"
        self.images = self.processes = self.sharing = None
        # It has no token and no address, so the clients depend on the saved login.
        self._environment = PLAIN_ENVIRONMENT | {"XDG_CONFIG_HOME": str(folder / "xdg")}

    def fill(self, version, registry):
        """Stores whatever this version has."""
        live = self.live
        # At this price, the turn of an hour changes no balance.
        live.manage("set-prices", "--storage=0")
        live.manage("demo")
        self._sign_in()
        self.ssh = Ssh(live, self.folder)
        # Later servers listen where the saved login and the SSH configuration point.
        live.options.append(f"--ssh-port={self.json('sandboxes', 'ssh-config')['port']}")

        (file := self.folder / "random.bin").write_bytes(FILE)
        self.secrets = self.run(
            "fill",
            file=str(file),
            variable=VARIABLE,
            ssh_key=self.ssh.key.with_suffix(".pub").read_text(),
            repo=self.project.url,
            repo_token=self.project.token,
            webhook_url=self.receiver.url,
        )
        if version >= Version("1.5.0"):
            live.manage("add-member", "owner@localhost", "--role=owner", "--workspace=images")
            self.base = registry.push("upgraded:1", busybox())
            self.images = self.run(
                "images", base=self.base, login={"username": USERNAME, "password": PASSWORD}
            )
        if version >= Version("1.6.0"):
            live.manage("add-member", "owner@localhost", "--role=owner", "--workspace=memory")
            self.processes = self.run("memory", fill=True)
        if version >= Version("1.7.0"):
            live.manage("add-member", "owner@localhost", "--role=owner", "--workspace=sharing")
            self.sharing = self.run("sharing", fill=True)
            self.link = self.sharing.pop("link")
        self.first_answer = self.repeatable_request()
        eventually(self._is_settled, seconds=120)
        self.inventory = self.run("inventory")

        live.manage("add-member", "owner@localhost", "--role=owner", "--workspace=busy")
        options = ("--name=running", "--size=1vcpu-2gb", f"--env=WORD={VARIABLE}")
        self.cli("sandboxes", "create", *options, workspace="busy")
        self.cli("sandboxes", "exec", "running", "--", "true", VARIABLE, workspace="busy")
        self.cli("sandboxes", "exec", "running", "--", "echo backed up > note; sync", workspace="busy")
        live.manage("backup", str(self.backup), "--no-images")
        self.cli("sandboxes", "exec", "running", "--", "echo unsynced > note", workspace="busy")

    def run(self, program, programs=None, **given):
        """Runs one of `programs/` with the release's SDK, or with the one that is installed in `programs`."""
        argv = [(programs or self.release) / "python", "-P", _PROGRAMS / f"{program}.py"]
        return json.loads(self._call(argv, input=json.dumps(given).encode()))

    def cli(self, *arguments, workspace=""):
        """The release's CLI."""
        return self._call([self.release / "sandglass", *arguments], workspace=workspace)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json"))

    def repeatable_request(self):
        with Browser(self.live.url) as client:
            headers = self.live.headers | {"Idempotency-Key": "only once"}
            answer = client.post("/api/v1/tokens", json={"name": "once"}, headers=headers)
        return answer.raise_for_status().json()["token"]

    def second_factor_code(self):
        return self._authenticator.generate(time.time()).decode()

    def _sign_in(self):
        self.browser = Browser(self.live.url)
        self.browser.submit(self.live.sign_in_link())

        page = "/account/two-factor/app/activate/"
        shown = self.browser.get(page).text
        secret = re.sub("<[^>]*>", "", re.search("<code>(.*?)</code>", shown)[1])
        self._authenticator = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
        # Fetching the page again would replace the secret.
        self.browser.post(page, data={"code": self.second_factor_code()}, headers=self.browser.csrf_headers())

        with self.live.spawn("login", self.live.url, env=self._environment) as login:
            url, code = re.search(r"(http\S+).* ([A-Z-]{9})", login.stderr.readline().decode()).groups()
            self.browser.submit(url, code=code, answer="approve")
            assert b"as owner@localhost" in login.stdout.read()

    def _is_settled(self):
        api = self.live.api
        (webhook,) = api.get("/webhooks").json()["webhooks"]
        deliveries = api.get(f"/webhooks/{webhook['id']}/deliveries").json()["deliveries"]
        states = [each["state"] for each in (*deliveries, *api.get("/sandboxes").json()["sandboxes"])]
        return states == ["delivered", "stopped"]

    def _call(self, argv, *, input=b"", workspace=""):
        environment = self._environment | {"SANDGLASS_WORKSPACE": workspace}
        result = subprocess.run(argv, input=input, env=environment, cwd=self.folder, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout
