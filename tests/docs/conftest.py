"""The reader of the page that a test follows."""

import os

import pytest

from tests.docs.reader import Reader
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS


@pytest.fixture
def reader(page, tmp_path):
    """Has an empty home directory and both CLIs on the PATH, and is not logged in to anything."""
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in PLAIN_ENVIRONMENT.items() if not name.startswith("XDG_")}
    environment["PATH"] = os.pathsep.join([str(home / ".local/bin"), str(PROGRAMS), environment["PATH"]])
    environment["no_proxy"] = "127.0.0.1"

    with Reader(page, home, environment) as reader:
        yield reader
