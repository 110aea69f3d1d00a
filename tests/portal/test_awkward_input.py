"""Each field of each route, given what a fuzzer does not come up with, while the other fields are valid."""

import json

import pytest
from django.urls import reverse

from portal.api.root import api
from tests.support.routes import FORM, PAGES, ROUTES, body_for, each, page_patterns, path_of
from tests.support.team import Api, browser_of
from workspaces.models import User

pytestmark = pytest.mark.thorough

TEXTS = ["a\0b", "x" * 5000, "1e999", "9" * 400, "٣", "0001-01-01"]
VALUES = [*TEXTS, "\ud800", ["\ud800"], ["\0"], {"\ud800": "a"}, {"/a": "\ud800"}, {"/\0": "\0"}, 10**400, -1]
FIELDS = "q cursor month by key from to kind state action actor subject email role name code size".split()  # noqa: SIM905


@each([rule for rule in ROUTES if rule.route != "/billing/stripe"])
def test_the_api(team, values, rule):
    schema = api.get_openapi_schema()
    route = rule.route.replace("@", "/sandboxes/{sandbox}")
    operation = schema["paths"][f"/api/v1{route}"][rule.method.lower()]
    models = [
        name
        for name in schema["components"]["schemas"]
        if f'/{name}"' in json.dumps(operation.get("requestBody"))
    ]
    body = (body_for(rule) or {}) | (
        {"size": "1vcpu-2gb", "name": "one"} if models and rule.route == "/sandboxes" else {}
    )
    client, path = Api(team.owner), path_of(rule, values)

    for field in (
        field for model in models for field in schema["components"]["schemas"][model]["properties"]
    ):
        for value in VALUES:
            assert client.call(rule.method, path, body | {field: value}).status_code != 500
    for parameter in operation["parameters"]:
        for text in TEXTS:
            name = parameter["name"]
            query = {name: text} if parameter["in"] == "query" else {}
            path = path_of(rule, values | {name: text.replace("\0", "%00")}, **query)
            assert client.call(rule.method, path, body).status_code != 500


@each(PAGES)
def test_pages(team, values, rule):
    User.objects.update(is_staff=True)
    client = browser_of(team.owner)
    path = reverse(rule.route, kwargs={name: values[name] for name in page_patterns()[rule.route]})
    send = client.post if rule.method == "POST" else client.get

    for text in TEXTS:
        assert send(path, FORM | dict.fromkeys(FIELDS, text)).status_code != 500
