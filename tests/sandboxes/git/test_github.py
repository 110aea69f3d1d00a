"""GitHub Apps, pull requests and comments, against a stand-in."""

import asyncio
import time
from ipaddress import ip_network

import httpx
import pytest

from common.errors import ApiError
from common.outbound import AddressPolicy
from sandboxes.git.access import remote_of
from sandboxes.git.actions import comment_on_pull_request, register_repository
from sandboxes.git.forge import open_pull_request
from sandboxes.git.packets import FLUSH, packet
from sandboxes.git.remote import PUSH, Credential
from tests.support.github import APP_ID, GitHub


@pytest.fixture
def github(settings):
    settings.GIT_INTERNAL = [ip_network("127.0.0.1")]
    with GitHub() as server:
        yield server


def register(team, github, *, app_id=APP_ID, key=None, **options):
    credential = Credential(app_id=app_id, private_key=key or github.pem)
    return register_repository(
        actor=team.admin, url=github.url, credential=credential, writable=True, **options
    )


def test_tokens_are_minted_for_one_repository_with_the_least_rights_and_not_kept_past_their_hour(
    clock, team, github
):
    repository = register(team, github)
    asyncio.run(remote_of(repository).branches())
    assert list(github.tokens.values()) == [
        {"repositories": ["app"], "permissions": {"contents": level}} for level in ("read", "write")
    ]

    clock.advance(50 * 60)
    assert asyncio.run(remote_of(repository).branches()).default == "main"
    assert len(github.tokens) == 3
    assert "PRIVATE" not in repository.encrypted_credential


@pytest.mark.parametrize("line_end", ["\r\n", "\\n", " "])
def test_a_key_is_read_however_it_was_pasted(team, github, line_end):
    assert register(team, github, key="\ufeff" + github.pem.replace("\n", line_end)).uses_app


def test_a_wrong_credential_is_refused_and_not_repeated(team, github):
    with pytest.raises(ApiError, match="answered 401 when asked for a token"):
        register(team, github, app_id="1")
    with pytest.raises(ApiError, match="not a GitHub App's private key"):
        register(team, github, key=github.pem[:200] + github.pem[-40:])
    with pytest.raises(ApiError, match="answered 403") as raised:
        register_repository(actor=team.admin, url=github.url, credential=Credential(token="echoed"))

    assert "echoed" not in raised.value.message
    assert not team.admin.workspace.repositories.exists()


def test_opening_a_pull_request_again_finds_the_first(team, github):
    remote = remote_of(register(team, github))

    links = [
        asyncio.run(open_pull_request(remote, head="a/b", base="main", title="T", body="")) for _ in "12"
    ]

    assert links == [f"{github.url}/pull/1"] * 2


def test_its_comment_is_replaced_or_if_deleted_written_anew(team, github):
    def comment(body, number=1):
        comment_on_pull_request(actor=team.admin, repo=github.url, pull_request=number, body=body)
        return list(github.comments.values())

    register(team, github)
    assert (comment("one"), comment("two")) == (["one"], ["two"])
    github.comments.clear()
    assert comment("three") == ["three"]
    with pytest.raises(ApiError, match="no pull request 2"):
        comment("four", 2)


def test_an_app_gets_the_right_to_push_workflows_only_if_the_registration_asks(team, github):
    remote = remote_of(register(team, github, workflows=True))
    asyncio.run(remote.branches(PUSH))

    assert [token["permissions"] for token in github.tokens.values()] == [
        {"contents": "read"},
        {"contents": "write", "workflows": "write"},
    ]
    with pytest.raises(ApiError, match="own scopes"):
        register_repository(
            actor=team.admin, url=github.url, credential=Credential(token="t"), writable=True, workflows=True
        )


@pytest.mark.parametrize(
    ("site", "api"),
    [("github.com", "api.github.com"), ("octo.ghe.com", "api.octo.ghe.com")],
)
def test_githubs_own_sites_are_recognised_and_have_their_api_on_another_host(team, monkeypatch, site, api):
    calls = []

    def answer(request):
        if "info/refs" in request.url.path:
            kind = {"Content-Type": "application/x-git-upload-pack-advertisement"}
            return httpx.Response(200, headers=kind, content=packet(b"# service") + FLUSH + FLUSH)
        calls.append(str(request.url))
        return httpx.Response(201, json={"id": 1, "html_url": f"https://{site}/acme/app/pull/1"})

    monkeypatch.setattr(
        AddressPolicy, "client", lambda *_, **__: httpx.AsyncClient(transport=httpx.MockTransport(answer))
    )
    repository = register_repository(
        actor=team.admin, url=f"https://{site}/acme/app/tree/main", credential=Credential(token="t")
    )
    asyncio.run(open_pull_request(remote_of(repository), head="a", base="main", title="T", body=""))

    assert (repository.forge, calls) == ("github", [f"https://{api}/repos/acme/app/pulls"])


@pytest.mark.parametrize("call", ["git", "api", "token"])
def test_a_rate_limit_is_not_taken_for_a_bad_credential(clock, team, github, call):
    remote = remote_of(register(team, github))
    asyncio.run(remote.api("GET", "/pulls/1"))
    if call == "token":
        clock.advance(3600)
    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 700)}

    for failure, expected in [
        ((429, {"Retry-After": "7"}, {}), ("rate_limited", 7)),
        ((403, used_up, {}), ("rate_limited", 700)),
        ((403, {}, {"message": "You have exceeded a secondary rate limit."}), ("rate_limited", 60)),
        ((403, used_up | {"X-RateLimit-Remaining": "12"}, {"message": "No."}), ("git_error", None)),
    ]:
        github.failures = [failure]
        with pytest.raises(ApiError) as raised:
            asyncio.run(remote.branches() if call == "git" else remote.api("GET", "/pulls/1"))
        assert (raised.value.code, raised.value.retry_after) == expected
