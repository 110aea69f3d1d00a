"""Who may open a preview, and who may share one."""

import uuid
from urllib.parse import parse_qs, urlsplit

import pytest
from django.test import Client

from common.errors import ApiError
from hypervisor.protocol.messages import GIT_PORT
from sandboxes import sweeps
from sandboxes.lifecycle.actions import delete_sandbox
from sandboxes.previews import sign_in, visits
from sandboxes.previews.actions import expose_port
from sandboxes.previews.addresses import Address
from sandboxes.previews.messages import Credential
from sandboxes.previews.visits import find_visit
from sandboxes.rules.actions import set_rules
from sandboxes.sharing.actions import set_access
from tests.support.sandboxes import create
from tests.support.team import OPERATOR, Api, browser_of
from workspaces.auth.cache_versions import forget_everything_here
from workspaces.members.actions import give_role
from workspaces.tokens.actions import revoke_token

NOBODY = Credential("", is_cookie=True)


@pytest.fixture
def address(clock, team, fake_host):
    return expose_port(actor=team.member, sandbox=create(team.owner, name="box"), port=3000).preview.address


def admits(address, credential):
    try:
        return bool(find_visit(address, credential, "11.0.0.1"))
    except ApiError:
        return False


def share(api, sandbox="box", **options):
    return api.call("POST", f"/sandboxes/{sandbox}/previews", {"port": 3000, **options})


def link_from(api):
    return Credential(parse_qs(urlsplit(share(api, expires="1h").json()["url"]).query)["sandglass_link"][0])


def code_for(browser, address, path="/page"):
    response = browser.get(sign_in.portal_url(address, "nonce", path))
    return response.status_code == 302 and urlsplit(response.url).query


def pass_for(browser, address):
    return Credential(sign_in.redeem(address, code_for(browser, address), "nonce")[0], is_cookie=True)


def test_a_token_opens_a_preview_only_if_it_may_use_the_sandbox(team, address):
    def admitted():
        people = ("owner", "developer", "member", "finance", "outsider")
        return {
            (role, scope)
            for role in people
            for scope in ("read-only", "exec", "agent")
            if admits(address, Credential(Api(getattr(team, role), scope=scope).secret))
        }

    assert admitted() == {("owner", "exec"), ("developer", "exec"), ("member", "exec")}
    set_access(actor=team.owner, sandbox=team.workspace.sandboxes.get(), only=["member@example.com"])
    assert admitted() == {("owner", "exec"), ("member", "exec")}
    assert not admits(address, NOBODY)


def test_a_pass_is_for_one_browser_one_preview_and_one_session(clock, team, address):
    other = expose_port(actor=team.owner, sandbox=team.workspace.sandboxes.get(), port=3001).preview.address
    code = code_for(browser := browser_of(team.member), address)

    assert [sign_in.redeem(*wrong) for wrong in ((address, code, "another"), (other, code, "nonce"))] == [
        None,
        None,
    ]
    assert sign_in.redeem(address, code_for(browser, address, "@elsewhere.example"), "nonce")[1] == "/"
    held = pass_for(browser, address)
    assert browser.session.session_key not in code + held.secret
    assert [admits(address, held), admits(other, held), admits(address, Credential(code, True))] == [
        True,
        False,
        False,
    ]

    clock.advance(61)
    assert sign_in.redeem(address, code, "nonce") is None
    browser.post("/account/logout/")
    assert not admits(address, held)
    assert [code_for(browser_of(actor), address) for actor in (team.finance, team.outsider)] == [False, False]


def test_a_link_ends_with_its_time_its_token_and_its_creators_role(clock, team, address):
    api = Api(team.admin)
    early = link_from(api)
    clock.advance(1800)
    late, by_another_token = link_from(api), link_from(Api(team.admin))
    assert [admits(address, each) for each in (early, late, Credential(early.secret[:-1]))] == [
        True,
        True,
        False,
    ]

    clock.advance(1800)
    assert [admits(address, each) for each in (early, late)] == [False, True]
    revoke_token(actor=team.admin, token=api.token)
    assert [admits(address, each) for each in (late, by_another_token)] == [False, True]
    give_role(operator=OPERATOR, workspace=team.workspace, user=team.admin.user, role="member")
    assert not admits(address, by_another_token)
    assert share(Api(team.owner)).json()["links"] == []
    lasting = link_from(Api(team.owner))
    sweeps.sweep()
    give_role(operator=OPERATOR, workspace=team.workspace, user=team.admin.user, role="admin")
    assert [admits(address, each) for each in (by_another_token, lasting)] == [False, True]


def test_a_preview_that_is_public_for_a_time_stays_so_until_the_limit_is_lifted(team, address):
    until = share(api := Api(team.owner), public=True, expires="1h").json()["public_until"]

    assert share(api, public=True, keep_host=True).json()["public_until"] == until is not None
    assert share(api, public=True, expires="never").json()["public_until"] != until
    assert share(api, expires="never").json()["code"] == "invalid"


def test_refusals_are_limited_for_each_caller(monkeypatch, team, address):
    def refusal(caller):
        with pytest.raises(ApiError) as raised:
            find_visit(address, NOBODY, caller)
        return raised.value.code

    monkeypatch.setattr(visits, "MAX_CHECKS", 1)
    codes = [refusal(caller) for caller in ("11.0.0.1", "11.0.0.1", "11.0.0.2")]
    assert codes == ["unauthorized", "rate_limited", "unauthorized"]


def test_a_link_does_not_return_with_its_port(team, address):
    link = link_from(api := Api(team.owner))

    api.call("DELETE", "/sandboxes/box/previews/3000")

    assert (share(api).json()["url"], admits(address, link)) == (address.url, False)


def test_only_owners_and_admins_share_and_only_as_far_as_the_operator_allows(settings, team, address):
    create(team.developer, name="own")
    for options in ({"public": True}, {"expires": "1h"}):
        assert share(Api(team.developer), "own", **options).status_code == 403
        assert share(Api(team.admin, scope="exec"), **options).status_code == 403
    link = link_from(api := Api(team.admin))
    assert share(api, public=True).json()["public"]
    assert share(Api(team.member), public=False).status_code == 403
    assert share(Api(team.member)).json()["public"]

    outcomes = {}
    for settings.PREVIEW_SHARING in ("public", "links", "none"):
        forget_everything_here()
        outcomes[settings.PREVIEW_SHARING] = [admits(address, NOBODY), admits(address, link)]
    assert outcomes == {"public": [True, True], "links": [False, True], "none": [False, False]}
    assert "SANDGLASS_PREVIEW_SHARING" in share(api, expires="1h").json()["message"]


def test_an_agent_shares_only_while_its_workspace_allows_it(team, fake_host):
    (agent := Api(team.admin, scope="agent")).call("POST", "/sandboxes", {"name": "box"})
    address = Address.of_host(urlsplit(share(agent).json()["url"]).netloc)
    assert [share(agent, **each).status_code for each in ({"public": True}, {"expires": "1h"})] == [403, 403]

    set_rules(actor=team.owner, agents_share_previews=True)
    assert (share(agent, public=True).status_code, admits(address, NOBODY)) == (200, True)

    for is_allowed in (False, True):
        set_rules(actor=team.owner, agents_share_previews=is_allowed)
        assert not admits(address, NOBODY)


@pytest.mark.parametrize("port", [0, 65536, 10**30, GIT_PORT])
def test_a_port_that_is_none_or_holds_credentials_is_refused(team, address, port):
    assert share(Api(team.owner), port=port).json()["code"] == "invalid"


def test_caddy_gets_a_certificate_only_for_a_preview_that_exists(settings, team, address):
    def is_wanted(each):
        return Client().get("/previews/check", {"domain": urlsplit(each.url).hostname}).status_code == 200

    assert list(map(is_wanted, (address, address._replace(port=1), Address(uuid.uuid4(), 3000)))) == [
        True,
        False,
        False,
    ]
    delete_sandbox(actor=team.owner, sandbox=team.workspace.sandboxes.get())
    assert not is_wanted(address)

    settings.PREVIEW_DOMAIN = ""
    assert "SANDGLASS_PREVIEW_DOMAIN" in share(Api(team.owner), create(team.owner).name).json()["message"]
