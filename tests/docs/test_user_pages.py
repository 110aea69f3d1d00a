"""The examples on the users' pages run as written, in one installation that the pages share."""

import pytest

from sandglass import Task
from tests.docs.manual import follows
from tests.support.host_daemon import BACKENDS
from tests.support.live import Live


@pytest.fixture(scope="module")
def shared_installation():
    """Apart from the one that other tests share, since examples add members, set budgets and change prices."""
    settings = {
        "SANDGLASS_MEMORY_OVERCOMMIT": "16",
        "SANDGLASS_CPU_OVERCOMMIT": "16",
        "SANDGLASS_GIT_INTERNAL": "127.0.0.1",
        "SANDGLASS_WEBHOOKS_INTERNAL": "127.0.0.1",
    }
    with Live(BACKENDS[-1], **settings) as installation:
        yield installation


@pytest.fixture
def live(shared_installation):
    yield shared_installation
    shared_installation.reset()


@pytest.fixture
def owner(reader, live):
    """The reader, logged in as the workspace's owner."""
    reader.environment |= {"SANDGLASS_URL": live.url, "SANDGLASS_TOKEN": live.token}
    return reader


@pytest.fixture
def repository(owner, gitea, project):
    """A private repository with a bug on `main`, and a pull request from `fix` that mends it."""
    project.commit("fix", {"calc.py": project.FIXED})
    gitea.post(f"{project.path}/pulls", head="fix", base="main", title="Add")
    (owner.home / "repro.py").write_text("from calc import add\nassert add(2, 2) == 4\n")
    owner.environment |= {"REPO": project.url, "GIT_TOKEN": project.token}
    return project


def task_states(live, repository):
    return [task.state for task in Task.list(client=live.client) if task.repo == repository.url]


@follows("docs/repositories.md")
def test_repositories(owner, live, repository):
    live.client.add_repository(repository.url, token=repository.token, writable=True)
    owner.follow()
    assert task_states(live, repository) == ["succeeded"]


@follows("docs/python.md")
def test_agents(owner, live, repository):
    live.client.add_repository(repository.url, token=repository.token, writable=True)
    owner.follow()
    assert task_states(live, repository) == ["succeeded"]
