"""docs/cli.md is what its script generates from today's commands."""

import subprocess
import sys

from tests.docs.manual import ROOT, follows
from tests.settings import PLAIN_ENVIRONMENT


def test_the_reference_is_current(tmp_path):
    argv = [sys.executable, "-m", "scripts.cli_reference", tmp_path / "cli.md"]
    subprocess.run(argv, cwd=ROOT, env=PLAIN_ENVIRONMENT, check=True)

    assert (ROOT / "docs/cli.md").read_text() == (tmp_path / "cli.md").read_text(), (
        "docs/cli.md is out of date. Run `.venv/bin/python -m scripts.cli_reference`, and commit the result."
    )


@follows("docs/cli.md")
def test_the_references_examples(reader):
    reader.follow()
