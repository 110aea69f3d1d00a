"""A cached access check never outlives a change that Redis has heard of, and lasts only seconds otherwise."""

import pytest
import redis

from common.errors import ApiError
from common.shared_redis import shared_redis
from sandboxes.access import find_sandbox_for_use
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.sharing.actions import set_access
from tests.support.sandboxes import create, fresh
from tests.support.team import Api
from tests.support.waiting import eventually
from workspaces.auth import cache, cache_versions
from workspaces.members.actions import change_role, remove_member
from workspaces.models import ApiToken
from workspaces.tokens.actions import revoke_token


@pytest.fixture(autouse=True)
def _lasting_cache(database, monkeypatch):
    cache_versions.version_of("subscribes")
    monkeypatch.setattr(cache, "MAX_AGE_SECONDS", 3600)


MEMBER = "member@example.com"
CHANGES = {
    "revoked": (401, lambda team, api, _: revoke_token(actor=team.member, token=api.token)),
    "removed": (404, lambda team, *_: remove_member(actor=team.owner, email=MEMBER)),
    "finance": (403, lambda team, *_: change_role(actor=team.owner, email=MEMBER, role="finance")),
    "closed": (404, lambda team, _, sandbox: set_access(actor=team.owner, sandbox=sandbox, only=[])),
    "deleted": (404, lambda team, _, sandbox: delete_sandbox(actor=team.owner, sandbox=sandbox)),
}


def run_in(api, sandbox):
    return api.call("POST", f"/sandboxes/{sandbox.name}/commands", {"command": "true"}).status_code


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_holds_from_the_very_next_request(team, fake_host, change):
    api, sandbox = Api(team.member), create(team.owner)
    status, make_change = CHANGES[change]
    assert run_in(api, sandbox) == 201

    make_change(team, api, sandbox)

    assert run_in(api, sandbox) == status


def test_a_token_that_expires_is_refused_at_once(clock, team, fake_host):
    api, sandbox = Api(team.member, expires_in="1h"), create(team.owner)
    assert run_in(api, sandbox) == 201

    clock.advance(3601)

    assert run_in(api, sandbox) == 401


def test_a_name_leads_to_the_current_run_and_the_current_sandbox(team, fake_host):
    first = create(team.owner, name="build")
    find_sandbox_for_use(team.member, "build")

    stop_sandbox(actor=team.owner, sandbox=fresh(first))
    start_sandbox(actor=team.owner, sandbox=fresh(first))
    assert find_sandbox_for_use(team.member, "build").run_id == fresh(first).run_id != first.run_id

    delete_sandbox(actor=team.owner, sandbox=fresh(first))
    second = create(team.owner, name="build")
    assert find_sandbox_for_use(team.member, "build").id == second.id
    with pytest.raises(ApiError, match="no sandbox"):
        find_sandbox_for_use(team.outsider, "build")
    with pytest.raises(ApiError, match="no sandbox"):
        find_sandbox_for_use(team.member, "\ud800")


def test_another_process_hears_of_a_change_and_trusts_nothing_from_before_a_lost_connection(database):
    other = cache_versions._Subscription()

    def versions():
        return [other.version_of(subject) for subject in ("a", "b")]

    versions()
    first = versions()
    cache_versions.announce_change("a")
    second = eventually(lambda: (now := versions()) != first and now)
    assert second[1] == first[1]

    shared_redis().client_kill_filter(_type="pubsub")
    eventually(lambda: other.version_of("b") != second[1])
    assert versions() == versions() != second


def test_nothing_is_cached_while_redis_is_down(team, fake_host, monkeypatch):
    api, sandbox = Api(team.member), create(team.owner)
    with redis.Redis(unix_socket_path="/nonexistent") as down:
        monkeypatch.setattr(cache_versions, "shared_redis", lambda: down)
        monkeypatch.setattr(cache_versions, "_subscription", cache_versions._Subscription())
        assert run_in(api, sandbox) == 201

        ApiToken.objects.update(revoked_at=sandbox.created_at)

        assert run_in(api, sandbox) == 401


def test_a_change_that_was_never_announced_holds_once_the_result_is_too_old(team, fake_host, monkeypatch):
    api, sandbox = Api(team.member), create(team.owner)
    assert run_in(api, sandbox) == 201
    ApiToken.objects.update(revoked_at=sandbox.created_at)
    assert run_in(api, sandbox) == 201

    later = cache.time.monotonic() + cache.MAX_AGE_SECONDS
    monkeypatch.setattr(cache, "time", type("Later", (), {"monotonic": lambda: later}))

    assert run_in(api, sandbox) == 401
