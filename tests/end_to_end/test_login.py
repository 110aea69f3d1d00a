"""The CLI's login and its completion, in a real installation."""

import re
import stat

from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import Browser


def test_the_cli_logs_in_by_a_code_and_out_again(live, tmp_path):
    environment = PLAIN_ENVIRONMENT | {"XDG_CONFIG_HOME": str(tmp_path)}
    (browser := Browser(live.url)).submit(live.sign_in_link())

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
