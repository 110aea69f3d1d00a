"""The CLI's login, secrets at rest and webhooks, in a real installation."""

import re
import stat
import subprocess

from standardwebhooks import Webhook as Verifier

from sandglass import Sandbox
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import Browser
from tests.support.waiting import eventually


def test_the_cli_logs_in_by_a_code_and_out_again(live, tmp_path):
    environment = PLAIN_ENVIRONMENT | {"XDG_CONFIG_HOME": str(tmp_path)}
    (browser := Browser(live.url)).get(live.sign_in_link())

    with live.spawn("login", f"{live.url}/", env=environment) as login:
        url, code = re.search(r"(http\S+).* ([A-Z-]{9})", login.stderr.readline().decode()).groups()
        browser.submit(url, code=code, answer="approve")
        assert b"as owner@localhost" in login.stdout.read()

    saved = tmp_path / "sandglass/login.json"
    token = re.search(r"sgl_\w+", saved.read_text())[0]
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert live.cli("logout", env=environment).returncode == 0
    assert b"revoked" in live.cli("whoami", env=live.environment | {"SANDGLASS_TOKEN": token}).stderr


def test_the_shell_completes_commands_and_names(live):
    live.json("sandboxes", "create", "--name=completed", "--size=1vcpu-2gb")

    def complete(line):
        asking = {
            "_SANDGLASS_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return live.cli(env=live.environment | asking).stdout.split()

    assert complete("sandglass tok") == [b"tokens"]
    assert complete("sandglass sandboxes stop comp") == [b"completed"]


def test_no_secret_is_stored_or_logged_in_the_clear(each_live):
    live, standing, passing = each_live, "standing-7f3a9c", "passing-1b8e4d"
    token = live.client.create_token("hidden").token
    webhook = live.client.add_webhook("http://127.0.0.1:9/path-5c2f7e", events=["budget.reached"])
    link = live.client.invite("hidden@example.com").invitations[0].link
    with Sandbox.create(client=live.client, name="keeper", size="1vcpu-2gb", env={"A": standing}) as sandbox:
        assert (
            sandbox.exec("echo ${#A} ${#B} marker-9d1e", env={"B": passing}).stdout == "15 14 marker-9d1e\n"
        )

        def holders(*secrets):
            argv = [
                "grep",
                "-rlF",
                "--devices=skip",
                "--exclude=*.ext4",
                "--exclude=*.xfs",
                "--exclude=memory*",
                *(f"-e{each}" for each in secrets),
                live.data,
            ]
            return subprocess.run(argv, capture_output=True, text=True, check=False).stdout

        assert "postgres" in holders("marker-9d1e")
        assert not holders(standing, passing, token, webhook.secret, "path-5c2f7e", link.rpartition("/")[2])
    live.client.delete_webhook(webhook.id)


def test_the_worker_delivers_a_webhook_and_retries_it(live, receiver):
    receiver.status = 503
    webhook = live.client.add_webhook(receiver.url, events=["sandbox.running"])
    Sandbox.create(client=live.client, name="announced", size="1vcpu-2gb")
    eventually(lambda: receiver.requests)
    receiver.status = 200

    eventually(lambda: live.client.deliveries(webhook.id).deliveries[0].state == "delivered")

    _, headers, body = receiver.requests[-1]
    assert Verifier(webhook.secret).verify(body, headers)["data"]["name"] == "announced"
    assert [attempt["status"] for attempt in live.client.deliveries(webhook.id).deliveries[0].attempts] == [
        503,
        200,
    ]
    live.client.delete_webhook(webhook.id)
