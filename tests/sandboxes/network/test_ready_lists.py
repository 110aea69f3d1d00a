"""Ready lists, and allowing a destination that was blocked."""

import re

from hypervisor.protocol.messages import BlockedConnection, NetworkPolicy
from sandboxes.network.actions import set_default_network
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of


def test_a_ready_list_stands_for_its_hosts(settings, team, fake_host):
    settings.ALLOW_LISTS = {"tools": ["tools.example.com"]}
    api = Api(team.owner)

    made = api.call("POST", "/sandboxes", {"allow": ["@PIP, index.test", "@gitlab", "@tools"]}).json()

    assert made["network"]["allow"] == ["files.index.test", "index.test", "gitlab.com", "tools.example.com"]
    assert "There are @pip, @github" in api.call("POST", "/sandboxes", {"allow": ["@npm"]}).json()["message"]


def test_allowing_adds_to_the_policy_in_force_within_the_workspaces_limit(team, fake_host):
    api, sandbox = Api(team.owner), create(team.owner)

    def allow(*entries):
        response = api.call("POST", f"/sandboxes/{sandbox.id}/network/allow", {"allow": entries}).json()
        return response.get("code") or response["network"]["allow"]

    assert allow("a.example.com") == []
    policy = NetworkPolicy(mode="allow", allow=["*.example.com"])
    set_default_network(actor=team.owner, policy=policy, enforced=True)
    assert (allow("a.example.com"), allow("example.org"), allow()) == (
        ["*.example.com"],
        "forbidden",
        "invalid",
    )
    set_default_network(actor=team.owner, policy=policy, enforced=False)
    assert allow("11.0.0.1:443") == ["*.example.com", "11.0.0.1/32"]
    assert fake_host.runs[sandbox.run_id].spec.network.ranges == ["11.0.0.1/32"]


def test_a_guest_cannot_have_a_wildcard_a_range_or_a_list_offered_by_looking_it_up(team, fake_host):
    names = ["plain.example.com", "11.0.0.1:80", "*.com", "0.0.0.0/0", "@github", "a.com,*.com", "11.0.0.2"]
    fake_host.blocked = [
        BlockedConnection(destination=n, reason="policy", count=1, seconds_ago=1) for n in names
    ]
    path = f"/w/acme/sandboxes/{create(team.owner, network='none').id}/network/"

    offered = [
        re.findall(r'aria-label="Allow (\S+)"', browser_of(each).get(path).text)
        for each in (team.owner, team.member)
    ]

    assert offered == [names[:2], []]
