"""The Python in the manual, and the commands on its pages about scripts and repositories, run as written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sandglass import Task

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "client/README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-euo", "pipefail", "-c"]}


def examples_of(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def case_of(page):
    marks = [] if page.name == "README.md" else [pytest.mark.thorough]
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if examples_of(page)])
def test_the_examples_run(live, gitea, project, tmp_path, page):
    project.commit("fix", {"calc.py": project.FIXED})
    gitea.post(f"{project.path}/pulls", head="fix", base="main", title="Add")
    live.client.add_repository(project.url, token=project.token, writable=True)
    (tmp_path / "repro.py").write_text("from calc import add\nassert add(2, 2) == 4\n")
    path = f"{live.programs}:{live.environment['PATH']}"
    environment = live.environment | {"REPO": project.url, "GIT_TOKEN": project.token, "PATH": path}

    for language, example in examples_of(page):
        result = subprocess.run(
            [*RUNNERS[language], example], env=environment, cwd=tmp_path, capture_output=True
        )
        assert result.returncode == 0, (example, result.stderr)
        assert result.stdout, example
    states = [task.state for task in Task.list(client=live.client) if task.repo == project.url]
    assert states == ["succeeded"] * len(re.findall(r"tasks run |Task\.create\(", str(examples_of(page))))
