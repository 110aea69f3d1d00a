"""The examples on the operators' pages run as written, on a machine of their own, and do what the pages say."""

import json
import re
import shlex

import pytest

from portal.system.programs import postgres_programs
from portal.system.service_user import service_user
from tests.docs.manual import ROOT, follows
from tests.docs.reader import keeps_running
from tests.docs.server_machine import server_machine, serves
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough


@pytest.fixture
def newcomer(page):
    """An operator who has not started Sandglass yet."""
    with server_machine() as machine, machine.operator(page) as operator:
        yield operator


@pytest.fixture(scope="module")
def running_machine():
    with server_machine() as machine, machine.operator() as first_terminal:
        serves(first_terminal, "scripts/up")
        yield machine


@pytest.fixture
def operator(page, running_machine):
    """An operator of a running installation, which several pages share."""
    with running_machine.operator(page) as operator:
        yield operator


def has_its_options(command):
    """A check for `check_instead`: the program exists, and its help lists each option that the example uses."""
    program, _, arguments = command.partition(" --")
    options = re.findall(r"--[\w-]+", f"--{arguments}")
    return f"help=$(cd {ROOT} && {program} --help)\n" + "\n".join(
        f'grep -qw -e {option} <<< "$help"' for option in options
    )


@follows("docs/operating.md")
def test_running_sandglass(newcomer):
    newcomer.when("scripts/up", serves)
    newcomer.follow()

    source = newcomer.page.path.read_text()
    logs = set(re.findall(r"`([\w-]+\.log)`", source))
    assert logs == {path.name for path in newcomer.data.glob("logs/*.log")}
    options = set(re.findall(r"--[\w-]+", newcomer.output_of("scripts/up --help"))) - {"--help"}
    assert options == set(re.findall(r"^\| `(--[\w-]+)", source, re.MULTILINE))


@follows("docs/accounts.md")
def test_accounts(operator):
    operator.follow()

    assert re.search(r"admin@example.com\s+admin", operator.as_owner("sandglass members list"))


@follows("docs/backends.md")
def test_backends(newcomer):
    newcomer.when("scripts/up", serves)
    newcomer.follow()

    assert " gvisor " in newcomer.output_of("sandglass-server hosts")


@follows("docs/guest-image.md")
def test_the_guest_image(newcomer):
    newcomer.check_instead("build-image", has_its_options)
    newcomer.follow()


@follows("docs/host-network.md")
def test_the_hosts_network(newcomer):
    newcomer.when("scripts/up", serves)
    newcomer.follow()

    assert re.search(r"10\.0\.0\.5\b.*\b443\b", newcomer.output_of("nft list ruleset"))


@follows("docs/capacity.md")
def test_capacity(operator):
    operator.follow()

    assert re.findall(r"\d+", operator.output_of("sandglass-server set-limits main")) == ["20", "50", "32"]


@follows("docs/settings.md")
def test_settings(newcomer):
    newcomer.when("scripts/up", serves)
    newcomer.follow()

    assert json.loads(newcomer.as_owner("sandglass billing balance --json"))["currency"] == "EUR"


@follows("docs/production.md")
def test_production(newcomer):
    def start_the_unit(_):
        """Does what systemd would do with the two files that the examples have installed."""
        unit = newcomer.output_of("cat /etc/systemd/system/sandglass.service")
        service = dict(re.findall(r"^(\w+)=(.*)$", unit, re.MULTILINE))
        serves(newcomer, f"source {service['EnvironmentFile']}; {service['ExecStart']}")
        return "true"

    newcomer.output_of("""
        mkdir -p /etc/caddy /etc/systemd/system /opt/sandglass
        cp --recursive scripts deploy /opt/sandglass
        test -e /opt/sandglass/.venv || ln -s ~/.venv /opt/sandglass
    """)
    newcomer.check_instead("scripts/setup", lambda command: f"test -x {command.split()[1]}")
    newcomer.check_instead("systemctl enable", start_the_unit)
    newcomer.check_instead(
        "reload caddy", lambda _: "curl --fail $(grep -om1 '127[0-9.:]*' /etc/caddy/Caddyfile)/readyz"
    )
    newcomer.check_instead(
        "journalctl", lambda command: f"test -f /etc/systemd/system/{command.split()[-1]}.service"
    )
    newcomer.follow()

    link = newcomer.output_of("sandglass-server sign-in-link owner@localhost")
    assert link.startswith("https://sandglass.example.com/")
    domain = newcomer.output_of("source /etc/sandglass.env; echo $SANDGLASS_PREVIEW_DOMAIN").strip()
    assert f"*.{domain} {{" in newcomer.output_of("cat /etc/caddy/Caddyfile")


@follows("docs/hosts.md")
def test_hosts(newcomer):
    def on_the_new_machine(operator, command):
        return serves(operator, f"SANDGLASS_DATA=~/worker-1 {command}")

    def join_and_stop(operator, command):
        printed = operator.run(command)
        on_the_new_machine(operator, printed.output.splitlines()[-1]).interrupt()
        return printed

    def once_it_has_reported(operator, command):
        eventually(lambda: re.search(r"worker-1\s+Healthy\s+eu-west", operator.output_of(command)))
        return operator.run(command)

    serves(newcomer, "scripts/up --no-host")
    newcomer.substitute("https://sandglass.example.com", "http://127.0.0.1:8000")
    newcomer.when("add-host", join_and_stop)
    newcomer.when("scripts/host", on_the_new_machine)
    newcomer.when("sandglass-server hosts", once_it_has_reported)
    newcomer.follow()

    assert re.search(r"worker-1\s+Revoked", newcomer.output_of("sandglass-server hosts"))


def start_example_servers(operator):
    """The PostgreSQL and the Redis that the page's URLs name."""
    user, programs = service_user(), postgres_programs()
    as_user = f"setpriv --reuid={user.pw_uid} --regid={user.pw_gid} --clear-groups env --chdir=/"
    folder = "/opt/example-postgres"
    operator.output_of(f"""
        echo 127.0.0.1 db.example.com redis.example.com >> /etc/hosts
        install --directory --owner={user.pw_uid} {folder}
        echo password > {folder}.password && chmod a+r {folder}.password
        {as_user} {programs}/initdb --no-sync --username=sandglass --auth=scram-sha-256 \\
            --encoding=UTF8 --locale=C.UTF-8 --pwfile={folder}.password {folder}
        echo CREATE DATABASE sandglass | {as_user} {programs}/postgres --single -D {folder} postgres
    """)

    starts = keeps_running(until="(?i)ready to accept connections")
    starts(operator, f"{as_user} {programs}/postgres -D {folder} -k '' --fsync=off")
    starts(operator, "redis-server --bind 127.0.0.1 --requirepass password --save ''")


@follows("docs/databases.md")
def test_your_own_postgresql_and_redis(newcomer):
    start_example_servers(newcomer)
    newcomer.when("scripts/up", serves)
    newcomer.follow()

    assert "owner@localhost" in newcomer.as_owner("sandglass members list")
    assert not [*newcomer.data.glob("postgres/*"), *newcomer.data.glob("run/*")]


@follows("docs/secret-key.md")
def test_the_secret_key(newcomer):
    key_file, keys = newcomer.data / "portal/secret_key", []

    def with_the_key_in_the_environment(operator, command):
        keys.append(key_file.read_text())
        key_file.write_text("")
        process = operator.run(f"SANDGLASS_SECRET_KEY={shlex.quote(keys[-1])} {command}")
        key_file.write_text((operator.home / "new-secret-key").read_text())
        return process

    def after_losing_the_key(operator, command):
        keys.append(key_file.read_text())
        key_file.unlink()
        return operator.run(command)

    serves(newcomer, "scripts/up --no-host").interrupt()
    keys.append(key_file.read_text())
    newcomer.when("SANDGLASS_NEW_SECRET_KEY", with_the_key_in_the_environment)
    newcomer.when("--lost", after_losing_the_key)
    newcomer.follow()

    assert len({*keys, key_file.read_text(), (newcomer.home / "new-secret-key").read_text()}) == 5


@follows("docs/monitoring.md")
def test_monitoring(operator):
    operator.substitute("/var/lib/sandglass/data", operator.data)
    operator.follow()

    metrics = operator.output_of(
        'curl --silent --oauth2-bearer "$SANDGLASS_METRICS_TOKEN" 127.0.0.1:8000/metrics'
    )
    documented = set(re.findall(r"`(sandglass_\w+)`", operator.page.path.read_text()))
    assert documented == set(re.findall(r"# TYPE (sandglass_\w+)", metrics)) - {
        "sandglass_request_seconds_created"
    }


@follows("docs/backups.md")
def test_backups(operator):
    operator.as_owner("sandglass sandboxes create --name kept --size 1vcpu-2gb")
    operator.as_owner("sandglass sandboxes exec kept -- 'echo from the original > note; sync'")
    operator.when("scripts/up", serves)
    operator.follow()

    on_the_copy = "SANDGLASS_URL=http://127.0.0.1:8001 sandglass sandboxes"
    operator.as_owner(f"{on_the_copy} start kept")
    assert operator.as_owner(f"{on_the_copy} exec kept -- cat note") == "from the original\n"


@follows("docs/security.md")
def test_security(operator):
    operator.follow()

    isolation = operator.output_of("sandglass-server hosts").split()[3]
    assert f"`{isolation}`" in operator.page.path.read_text()


@follows("docs/guarantees.md")
def test_guarantees(operator):
    operator.check_instead("tests.faults.harness", has_its_options)
    operator.follow()


@follows("docs/performance.md")
def test_performance(newcomer):
    newcomer.follow()

    assert [each["name"] for each in json.loads((newcomer.home / "figures.json").read_text())] == [
        "small-files"
    ]


@follows("docs/troubleshooting.md")
def test_troubleshooting(operator):
    operator.environment |= dict(
        line.split("=", 1) for line in (operator.data / "owner.env").read_text().split()
    )
    operator.follow()
