"""Network policies in the control plane."""

import pytest

from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.network.actions import set_default_network
from sandboxes.network.policies import parse_policy
from tests.support.sandboxes import create


def test_a_list_is_read_as_people_paste_it():
    pasted = [
        "\ufeffExample.com., *.GitHub.test\r\nhttps://bücher.test:8443/path",
        "11.2.3.4;11.2.3.9/24",
        "example.com",
    ]

    assert parse_policy(None, pasted).allow == [
        "example.com",
        "*.github.test",
        "xn--bcher-kva.test",
        "11.2.3.4/32",
        "11.2.3.0/24",
    ]


@pytest.mark.parametrize(
    "entry", ["*", "a.*.com", "*example.com", "example.com:443", "::1", "1.2.3", "1.2.3.4/33", "a}b", "a..b"]
)
def test_other_entries_are_refused(entry):
    with pytest.raises(ApiError, match="cannot be allowed"):
        parse_policy(None, [entry])


@pytest.mark.parametrize(
    ("mode", "allow"), [("none", ["a.test"]), ("open", ["a.test"]), ("allow", []), ("closed", [])]
)
def test_a_contradiction_is_refused(mode, allow):
    with pytest.raises(ApiError):
        parse_policy(mode, allow)


def in_force(fake_host, sandbox):
    policy = fake_host.runs[sandbox.run_id].spec.network
    return policy.allow or policy.mode


def test_sandboxes_follow_the_default_unless_they_have_their_own(team, fake_host):
    follower, loner = create(team.admin), create(team.admin, network="open")

    set_default_network(actor=team.admin, policy=parse_policy("none"), enforced=False)

    assert (in_force(fake_host, follower), in_force(fake_host, loner)) == ("none", "open")


def test_an_enforced_default_can_only_be_narrowed(team, fake_host):
    earlier = create(team.admin, network="open")

    set_default_network(
        actor=team.admin, policy=parse_policy(None, ["*.a.test", "11.0.0.0/8"]), enforced=True
    )

    assert in_force(fake_host, earlier) == ["*.a.test", "11.0.0.0/8"]
    assert in_force(fake_host, create(team.admin, allow=["*.b.a.test", "11.1.0.0/16"])) == [
        "*.b.a.test",
        "11.1.0.0/16",
    ]
    for wider in (
        {"network": "open"},
        {"allow": ["a.test"]},
        {"allow": ["*.test"]},
        {"allow": ["10.0.0.0/7"]},
    ):
        with pytest.raises(ApiError, match="only narrow"):
            create(team.admin, **wider)


def test_a_default_that_missed_the_host_reaches_it_with_the_sweep(team, fake_host):
    sandbox, fake_host.reachable = create(team.admin), False
    assert not set_default_network(actor=team.admin, policy=parse_policy("none", []), enforced=False)

    fake_host.reachable = True
    sweeps.sweep()

    assert in_force(fake_host, sandbox) == "none"
