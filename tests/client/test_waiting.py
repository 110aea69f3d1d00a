"""When a create that the portal has answered early gives its error."""

import pytest

from sandglass import Client, Sandbox, errors, sandbox
from sandglass.connection import Connection


@pytest.fixture
def create(monkeypatch):
    """The portal takes one document off the list for each answer."""

    def create(documents):
        async def call(*_):
            return {
                "id": "1",
                "reason": "It gave up.",
                "unreachable": False,
                "cloning": True,
            } | documents.pop(0)

        monkeypatch.setattr(Connection, "call", call)
        monkeypatch.setattr(sandbox, "QUEUE_POLL_SECONDS", 0)
        return Sandbox.create(client=Client("http://127.0.0.1:1", "token"))

    return create


@pytest.mark.parametrize(
    ("states", "error"),
    [
        (("running", "stopping", "stopping", "stopped"), errors.GitError),
        (("starting", "deleting", "deleted"), errors.DriveInUse),
    ],
)
def test_the_error_comes_once_the_sandbox_has_come_to_rest(create, states, error):
    documents = [{"state": state, "refusal": error.code} for state in states]

    with pytest.raises(error, match="It gave up"):
        create(documents)

    assert not documents


def test_a_silent_host_is_not_waited_for(create):
    with pytest.raises(errors.GitError):
        create([{"state": "running"}, {"state": "stopping", "refusal": "git_error", "unreachable": True}])
