"""`sandglass check`, on a real bug and its fix in a real Gitea."""

import json
import signal

import pytest

from sandglass import Sandbox
from tests.support.waiting import eventually


@pytest.fixture
def check(live, project, tmp_path):
    live.client.add_repository(project.url, token=project.token, writable=True)
    project.commit("fix", {"calc.py": project.FIXED})
    (tmp_path / "repro.py").write_bytes(b"\xef\xbb\xbffrom calc import add\r\nassert add(2, 2) == 4\r\n")
    yield ["check", f"--repo={project.url}", "--size=1vcpu-2gb", f"--repro={tmp_path}/repro.py"]
    assert not Sandbox.list(client=live.client)


@pytest.mark.parametrize(
    ("verdict", "options"),
    [
        ("does_not_reproduce", ["--base=fix", "--head=fix"]),
        ("tests_failed", ["--base=main", "--head=fix", "--test=git push origin HEAD:$SANDGLASS_BRANCH"]),
        ("setup_failed", ["--base=main", "--head=fix", "--setup=false"]),
        pytest.param("setup_failed", ["--base=nowhere", "--head=fix"], marks=pytest.mark.thorough),
        pytest.param(
            "setup_failed", ["--base=main", "--head=fix", "--run=missing $REPRO"], marks=pytest.mark.thorough
        ),
    ],
)
def test_what_is_not_a_fix_is_told_apart(live, check, verdict, options):
    result = live.cli(*check, *options, "--json")

    assert (result.returncode, json.loads(result.stdout)["verdict"]) == (1, verdict), result


@pytest.mark.thorough
def test_the_report_says_when_a_failing_reproduction_is_not_utf8(live, check, tmp_path):
    (path := tmp_path / "repro.txt").write_bytes("true\n".encode("utf-16"))

    result = live.cli(*check, "--base=main", "--head=fix", f"--repro={path}", "--run=grep -q true $REPRO")

    assert result.returncode == 1, result
    assert b"$REPRO is not UTF-8 text" in result.stdout


@pytest.mark.thorough
def test_a_rerun_updates_the_one_comment(live, gitea, project, check):
    number = gitea.post(f"{project.path}/pulls", head="fix", base="main", title="Add")["number"]
    options = [*check, "--base=main", f"--comment=#{number}", "--test=test ! -e sandglass_repro.py"]

    first = live.cli(*options, f"--head={project.refs()['refs/heads/main'][:8]}")
    (comment,) = project.get(f"/issues/{number}/comments")
    second = live.cli(*options, f"--head=pull/{number}/head", "--format=markdown")
    (updated,) = project.get(f"/issues/{number}/comments")

    assert (first.returncode, second.returncode) == (1, 0), (first, second)
    assert first.stdout.startswith(b"Not fixed.")
    assert "Not fixed" in comment["body"]
    assert (updated["id"], updated["body"]) == (comment["id"], second.stdout.decode().strip())
    assert "check: Fixed" in updated["body"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing_running(live, check, number):
    process = live.spawn(*check, "--base=main", "--head=fix", "--setup=sleep 300")
    # One is interrupted while its sandbox is being made, and the other in the middle of a step.
    if number == signal.SIGINT:
        eventually(lambda: Sandbox.list(client=live.client))
    else:
        assert process.stderr.readline() == b"base: checkout passed\n"
    process.send_signal(number)

    assert process.wait(60) == 130


def test_a_variables_value_stays_out_of_the_report_that_is_posted(live, check):
    # The second copy lies across the start of the end that a report keeps.
    line = 'printf %s "$KEY"; head -c 3980 /dev/zero | tr "\\0" .; echo "$KEY"; false'
    options = ["--base=main", "--head=fix", "--env=KEY=very-secret-value", f"--setup={line}"]

    result = live.cli(*check, *options, "--format=markdown")

    assert b"...$KEY\n" in result.stdout, result
    assert b"ue." not in result.stdout
