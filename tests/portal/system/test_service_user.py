"""Adding the system user, with the real `useradd` and a private copy of /etc."""

import subprocess
import sys

import pytest

ADD_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
from portal.system import service_user

service_user.NAME = "sandglass-test"
with ThreadPoolExecutor(6) as pool:
    print(*pool.map(lambda _: service_user.service_user().pw_uid, range(6)))
"""


@pytest.fixture
def add_at_once(tmp_path):
    def add(first=":"):
        line = f'cp -a /etc "$0" && mount --bind "$0" /etc && {first} && exec "$@"'
        argv = ["unshare", "--mount", "sh", "-c", line, tmp_path / "etc", sys.executable, "-c", ADD_AT_ONCE]
        return subprocess.run(argv, capture_output=True, text=True)

    return add


def test_programs_that_start_together_on_a_new_machine_add_one_user(add_at_once):
    result = add_at_once()

    assert result.returncode == 0, result.stderr
    assert len(set(result.stdout.split())) == 1
    assert result.stderr.count("Adding the system user") == 1


def test_a_user_that_cannot_be_added_is_explained(add_at_once):
    result = add_at_once(first="groupadd sandglass-test")

    assert "Problem: The system user sandglass-test could not be added:\nuseradd: group" in result.stderr
