"""Today's code opens what each earlier release stored, and serves that release's clients."""

import contextlib
import hashlib
import re
import subprocess

import pytest
from packaging.version import Version
from standardwebhooks import Webhook as Verifier

from sandglass.version import __version__
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.host_daemon import BACKENDS
from tests.support.live import PROGRAMS, Browser, Live
from tests.support.previews import Visitor
from tests.support.receiver import Receiver
from tests.support.waiting import eventually
from tests.upgrade.history import FILE, FILE_DIGEST, SETTINGS, VARIABLE, History
from tests.upgrade.releases import OLDEST, RELEASES, install

pytestmark = [pytest.mark.thorough_on_qemu, pytest.mark.timeout(1500)]


CASES = [
    pytest.param(
        (version, backend),
        marks=[] if version == OLDEST else [pytest.mark.thorough],
        id=f"{version}-{backend}",
    )
    for version in RELEASES
    for backend in BACKENDS
]
# This keeps the history fit for the day when today's code is a release.
CASES.append(pytest.param((__version__, "gvisor"), marks=[pytest.mark.thorough], id="unreleased"))


@pytest.fixture(scope="module", params=CASES)
def history(request, gitea, registry, tmp_path_factory):
    """The release has been filled and stopped."""
    version, backend = request.param
    with Receiver() as receiver:
        folder = tmp_path_factory.mktemp("upgrade")
        programs = install(version) if version in RELEASES else PROGRAMS
        history = History(programs, backend, folder, gitea.add_project(), receiver)
        with history.live as live:
            assert history.cli("--version").decode().strip() == version
            history.fill(Version(version), registry)
            assert live.stop() == 0
            live.programs = PROGRAMS
            yield history


def test_the_inventory_holds_what_was_stored(history):
    """The other tests compare with it, and would prove little if it were empty."""
    inventory = history.inventory

    assert [name for name, value in inventory.items() if not value] == []
    assert inventory["files"] == {"/workspace/random.bin": FILE_DIGEST, "/etc/note": digest(b"two\n")}
    assert {"stdout": FILE_DIGEST, "stderr": digest(b"warned\n")} in inventory["output"].values()
    assert (inventory["task"]["state"], inventory["task_log"]) == ("succeeded", "mending\n")
    assert "+    return a + b" in inventory["task_patch"]
    assert len(inventory["statements"]) >= 2
    assert all(inventory["past_usage"].values())


def test_everything_opens_after_an_upgrade_and_after_a_rotation_of_the_key(history):
    live, key_file = history.live, history.live.data / "portal/secret_key"
    old_key = key_file.read_text()
    assert "is not this database's key" in refused_start(live, SANDGLASS_SECRET_KEY="not the release's")

    with running(live):
        assert_nothing_is_lost(history, live)
        assert_work_goes_on(history, live)
        assert note_of_the_running_sandbox(history) == b"unsynced\n"
        encrypted = encrypted_values(live)

    live.manage("rotate-key")

    with running(live):
        assert key_file.read_text() != old_key
        assert len(encrypted) >= 6
        assert encrypted & encrypted_values(live) == set()
        assert_work_goes_on(history, live)


def test_a_backup_of_the_release_restores(history):
    copy = Live(None, options=history.live.options, **SETTINGS)
    copy.port = history.live.port
    copy.manage("restore", str(history.backup))

    with copy:
        assert_nothing_is_lost(history, copy)
        copy.manage("take-over")
        assert_work_goes_on(history, copy)
        assert note_of_the_running_sandbox(history) == b"backed up\n"


@contextlib.contextmanager
def running(live):
    live.start()
    try:
        yield
    finally:
        live.stop()


def refused_start(live, **settings):
    environment = PLAIN_ENVIRONMENT | live.settings | settings
    result = subprocess.run(live.up_argv(), env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 1
    return result.stderr


def encrypted_values(live):
    """From every table, whatever its columns are called."""
    tables = live.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = live.query(" UNION ALL ".join(f"SELECT row::text FROM {table} AS row" for (table,) in tables))
    return {value for (row,) in rows for value in re.findall(r"\d:gAAAA[\w-]+", row)}


def assert_nothing_is_lost(history, live):
    for programs in (history.release, PROGRAMS):
        assert list(differences(history.inventory, history.run("inventory", programs))) == []
    assert "The ledger verifies" in live.manage("verify-ledger")

    # The migrations add what the release did not record.
    (login,) = [
        token for token in history.json("tokens", "list")["tokens"] if token["dependents"]["ssh_keys"]
    ]
    assert login["dependents"]["tokens"] == ["reader"]
    assert live.query("SELECT line FROM sandboxes_command WHERE line LIKE 'true %%'") == [("true '$WORD'",)]


def assert_work_goes_on(history, live):
    history.receiver.requests.clear()
    found = history.run("work", repo=history.project.url, **history.secrets)

    assert history.project.read("calc.py", found.pop("branch")).decode() == history.project.FIXED
    assert found == {
        "variable": VARIABLE,
        "drive": FILE_DIGEST,
        "tree": "750 sandbox\n../random.bin\n",
        "snapshot": f"one\n{FILE_DIGEST}  -\n",
        "upload": "uploaded and typed",
        "terminal": True,
        "task": "succeeded",
        "reader": "read-only",
        "revoked": "Unauthorized",
    }
    _, headers, body = eventually(lambda: history.receiver.requests)[0]
    assert Verifier(history.secrets["webhook"]).verify(body, headers)["type"] == "sandbox.running"
    assert history.repeatable_request() == history.first_answer

    # OpenSSH knows the host key from before, and accepts no other.
    assert history.ssh.run("ssh", "kept.sandglass", "cat /workspace/random.bin").stdout == FILE
    if images := history.images:
        assert images["files"].startswith("kept\nchanged\n")
        assert images["rebuilt"] == images["digest"]
        assert history.run("images", base=history.base) == images
    if processes := history.processes:
        assert all(line.endswith(" sleep 987654\n") for line in processes)
        assert history.run("memory") == processes
    if sharing := history.sharing:
        assert re.fullmatch(
            r"sandglass_secret_\w+\ntseug eht ni\n.*END CERTIFICATE-+\n", sharing["guest"], re.DOTALL
        )
        assert history.run("sharing") == sharing
        answer = Visitor(history.link).get(f"/?{history.link.partition('?')[2]}")
        assert answer.headers["Sandglass-Error"] == "not_running"
    assert_the_cli_works(history)
    assert_the_browser_signs_in(history, live)
    assert "The ledger verifies" in live.manage("verify-ledger")


def assert_the_cli_works(history):
    history.cli("sandboxes", "cp", "random.bin", "kept:/workspace/again.bin")
    assert history.cli("sandboxes", "exec", "kept", "--", "cat again.bin") == FILE
    history.cli("sandboxes", "stop", "kept")

    # Each of these formats an answer for people, and so reads its fields.
    month, statement = min(history.inventory["statements"].items())
    assert statement["closing"] in history.cli("billing", "statement", month, workspace="demo").decode()
    for command, word in {
        "whoami": "owner@localhost",
        "sandboxes list": "kept",
        "sandboxes show kept": "team=web",
        "drives list": "cache",
        "snapshots list": "saved",
        "tasks list": "mend",
        "tokens list": "reader",
        "billing balance": "123.45",
        "billing usage": "kept",
        "audit": "sandbox.stop",
    }.items():
        assert word in history.cli(*command.split()).decode()


def assert_the_browser_signs_in(history, live):
    assert history.browser.get("/account/").url.path == "/account/"

    with Browser(live.url) as browser:
        asked = browser.submit(live.sign_in_link()).url.path
        assert asked == "/account/two-factor/code/"
        assert browser.submit(asked, code=history.second_factor_code()).url.path.startswith("/w/")


def note_of_the_running_sandbox(history):
    history.cli("sandboxes", "start", "running", workspace="busy")
    return history.cli("sandboxes", "exec", "running", "--", "cat note", workspace="busy")


def differences(before, after, path=""):
    """An object may have gained keys. Anything else has to be equal."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from differences(value, after.get(key, "nothing"), f"{path}/{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif before != after:
        yield f"{path} was {before!r}, and is {after!r}"


def digest(data):
    return hashlib.sha256(data).hexdigest()
