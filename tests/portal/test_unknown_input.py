"""No route of the API passes over a parameter or a field that it does not know."""

import pytest

from tests.support.routes import ROUTES, body_for, path_of
from tests.support.team import Api

# Stripe chooses what its events hold.
OURS = [rule for rule in ROUTES if rule.route != "/billing/stripe"]
TAKE_BYTES = [
    ("PUT", "/image-uploads/{upload}"),
    ("PUT", "@/uploads/{upload}"),
    ("PUT", "@/files"),
    ("POST", "@/commands/{command}/input"),
]


def refuses(response, words):
    return response.status_code == 400 and words in response.json()["message"]


def test_every_route_refuses_an_unknown_parameter(team, values):
    client = Api(team.owner)

    def call(rule):
        return client.call(rule.method, path_of(rule, values, lable="team=nope"), body_for(rule))

    assert [rule for rule in OURS if not refuses(call(rule), "'lable' is not a parameter")] == []


def test_every_route_refuses_an_unknown_field(team, values):
    client = Api(team.owner)
    takes_json = [rule for rule in OURS if rule[:2] not in TAKE_BYTES]

    def call(rule):
        return client.call(rule.method, path_of(rule, values), {"dry_run": True} | (body_for(rule) or {}))

    assert [rule for rule in takes_json if not refuses(call(rule), "'dry_run'")] == []


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/sandboxes?stat=running", "It takes all, cursor, "),
        ("/sandboxes?state=running&state=stopped", "'state' is given twice"),
        ("/sandboxes?state=asleep", "'running'"),
        ("/me?workspace=rival", "It takes none."),
        ("/audit?action=comand", "Did you mean command?"),
        ("/audit?action=sandbox.created", "Did you mean sandbox.create?"),
        ("/audit/export?action=xyz", "The topics are account, "),
        ("/audit?from=2027-03-02&to=2027-03-01", "after the last"),
    ],
)
def test_the_refusal_says_what_would_do(team, path, words):
    assert refuses(Api(team.owner).call("GET", path), words)
