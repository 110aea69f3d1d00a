"""When a create that the portal has answered early gives its error."""

import pytest

from sandglass import Client, Sandbox, errors
from sandglass.aio import sandbox
from sandglass.transport.connection import Connection


@pytest.fixture
def create(monkeypatch):
    """The portal takes one document off the list for each answer."""

    def create(documents):
        async def call(*_):
            if isinstance(document := documents.pop(0), Exception):
                raise document
            return {
                "name": "box",
                "id": "1",
                "reason": "It gave up.",
                "unreachable": False,
                "cloning": True,
            } | document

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


def test_the_wait_outlasts_a_restart_of_the_portal(create):
    made = create(
        [{"state": "starting"}, errors.Unreachable("Down."), {"state": "running", "cloning": False}]
    )

    assert made.state == "running"


def test_after_a_long_outage_the_error_says_that_the_sandbox_exists(create, monkeypatch):
    monkeypatch.setattr(sandbox, "RESUME_SECONDS", -1)

    with pytest.raises(errors.Unreachable, match="box exists, and may be running"):
        create([{"state": "starting"}, errors.Unreachable("Down.")])


def test_a_silent_host_is_not_waited_for(create):
    with pytest.raises(errors.GitError):
        create([{"state": "running"}, {"state": "stopping", "refusal": "git_error", "unreachable": True}])
