"""The SDK's classes follow the API's OpenAPI document, and cope with a newer or older server."""

import copy
import inspect
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from ninja.openapi.schema import OpenAPISchema

import sandglass
from portal.api.root import api
from sandglass import schemas
from scripts import client_schemas


@pytest.fixture(scope="module")
def openapi():
    return api.get_openapi_schema()


def test_the_generated_classes_are_current(openapi):
    assert client_schemas.MODULE.read_text() == client_schemas.render(openapi), (
        "client/sandglass/schemas.py is out of date. Run `.venv/bin/python -m scripts.client_schemas`."
    )


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        ({"anyOf": [{"type": "string", "format": "decimal"}, {"type": "null"}]}, "0.10", Decimal("0.10")),
        (
            {"type": "array", "items": {"type": "string", "format": "date-time"}},
            ["2027-03-01T00:00:00Z"],
            [datetime(2027, 3, 1, tzinfo=UTC)],
        ),
        ({"$ref": "#/components/schemas/Attempt"}, {"status": 200}, {"status": 200}),
    ],
)
def test_a_new_field_on_the_server_needs_only_a_regeneration(openapi, schema, sent, expected):
    changed = copy.deepcopy(dict(openapi))
    changed["components"]["schemas"]["TaskSchema"]["properties"]["added"] = schema

    exec(client_schemas.render(changed), generated := {})

    assert generated["TaskFields"]({"added": sent}).added == expected


def test_a_fields_description_becomes_a_comment_above_it(openapi):
    changed = copy.deepcopy(dict(openapi))
    added = {"type": "integer", "description": "In seconds.\nNever negative."}
    changed["components"]["schemas"]["TaskSchema"]["properties"]["added"] = added

    assert "    # In seconds. Never negative.\n    added: int\n" in client_schemas.render(changed)


def test_the_server_may_add_or_lack_a_field_or_a_state():
    sandbox = schemas.SandboxFields({"state": "hibernating", "added": [1], "mounts": [{"path": "/data"}]})

    assert (sandbox.state, sandbox.added, sandbox.mounts[0].path) == ("hibernating", [1], "/data")
    with pytest.raises(AttributeError, match="cost"):
        _ = sandbox.cost


def test_money_is_a_decimal_or_none():
    assert schemas.Balance({"available": "1.10"}).available == Decimal("1.10")
    assert schemas.SandboxFields({"cost": None}).cost is None


@pytest.mark.parametrize("name", ["Command", "Drive", "Sandbox", "Snapshot", "Task"])
def test_no_method_hides_a_field(name):
    fields = inspect.get_annotations(getattr(schemas, f"{name}Fields"))

    assert not [field for field in fields if hasattr(getattr(sandglass, name), field)]


def test_no_two_types_share_a_name_in_the_api_document(monkeypatch):
    """The later one would silently take the other's place."""
    meanings, add = {}, OpenAPISchema.add_schema_definitions

    def note(self, definitions):
        for name, each in definitions.items():
            meanings.setdefault(name, set()).add(tuple(each.get("enum") or each.get("properties", ())))
        add(self, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", note)
    api.get_openapi_schema()

    assert "State" in meanings
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}
