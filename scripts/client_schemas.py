"""Writes client/sandglass/schemas.py from the API's OpenAPI document.

Run it as `.venv/bin/python -m scripts.client_schemas` after changing what the API returns.
"""

import os
import textwrap
from pathlib import Path
from typing import Any

import django

MODULE = Path(__file__).parents[1] / "client/sandglass/schemas.py"

# The SDK's classes, by their names in the OpenAPI document. The SDK returns any other object as a plain dict.
# A class must come after the classes that it contains.
# Hand-written classes add methods to those named "…Fields".
CLASSES = {
    "Identity": "Identity",
    "WorkspaceSchema": "Workspace",
    "MemberSchema": "Member",
    "InvitationSchema": "Invitation",
    "InvitationsMade": "InvitationsMade",
    "IssuedToken": "Token",
    "KeySchema": "SshKey",
    "EventSchema": "AuditEvent",
    "EventList": "AuditPage",
    "AddedWebhook": "Webhook",
    "DeliverySchema": "Delivery",
    "DeliveryList": "DeliveryPage",
    "BalanceSchema": "Balance",
    "UsageSchema": "Usage",
    "SeriesSchema": "SpendingSeries",
    "ChangeSchema": "SpendingChange",
    "SpendingSchema": "Spending",
    "BudgetSchema": "Budget",
    "CompanySchema": "Company",
    "StatementSchema": "Statement",
    "PostingList": "LedgerPage",
    "PriceSchema": "Price",
    "RateSchema": "Rate",
    "PriceList": "Prices",
    "SizeSchema": "Size",
    "WorkspacePolicySchema": "WorkspacePolicy",
    "ServiceAccountSchema": "ServiceAccount",
    "GitProfileSchema": "GitProfile",
    "LimitsSchema": "Limits",
    "StandingSchema": "Developer",
    "DeveloperList": "Developers",
    "PresetSchema": "Preset",
    "OverviewSchema": "Overview",
    "TerminalSchema": "Terminal",
    "ShareSchema": "TerminalShare",
    "RepositorySchema": "Repository",
    "Gateway": "SshGateway",
    "Description": "FileInfo",
    "BlockedConnectionSchema": "BlockedConnection",
    "SampleSchema": "Sample",
    "MountSchema": "Mount",
    "RegistrySchema": "Registry",
    "SecretSchema": "Secret",
    "ShareLinkSchema": "ShareLink",
    "PreviewSchema": "Preview",
    "PortSchema": "Port",
    "DevcontainerSchema": "Devcontainer",
    "ImageSchema": "ImageFields",
    "ImageJobSchema": "ImageJobFields",
    "SandboxSchema": "SandboxFields",
    "CommandSchema": "CommandFields",
    "DriveSchema": "DriveFields",
    "SnapshotSchema": "SnapshotFields",
    "TaskSchema": "TaskFields",
}

_HEADER = '''\
"""The objects that the API returns. `scripts/client_schemas.py` generates this file, so do not edit it."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sandglass.base_schema import Schema
'''
_COMMENT_WIDTH = 120
_TYPE_OF_FORMAT = {"date-time": "datetime", "decimal": "Decimal"}
# An enum is a `str` too, so that a newer server can add a value.
_SIMPLE_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

JsonSchema = dict[str, Any]


def render(openapi: dict[str, Any]) -> str:
    schemas = openapi["components"]["schemas"]
    if missing := CLASSES.keys() - schemas.keys():
        raise LookupError(f"The API has no {', '.join(sorted(missing))}. Update CLASSES in {__file__}.")
    return "\n\n".join([_HEADER, *(_class(name, schemas) for name in CLASSES)])


def _class(name: str, schemas: dict[str, JsonSchema]) -> str:
    lines = [f"class {CLASSES[name]}(Schema):"]
    for field, schema in schemas[name]["properties"].items():
        lines += _comment(schema.get("description", ""))
        lines.append(f"    {field}: {_annotation(schema, schemas)}")
    return "\n".join(lines) + "\n"


def _comment(description: str) -> list[str]:
    return textwrap.wrap(description, _COMMENT_WIDTH, initial_indent="    # ", subsequent_indent="    # ")


def _annotation(schema: JsonSchema, schemas: dict[str, JsonSchema]) -> str:
    match schema:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            return CLASSES.get(name) or _annotation(schemas[name], schemas)
        case {"anyOf": choices} | {"allOf": [_] as choices}:
            return " | ".join(_annotation(choice, schemas) for choice in choices)
        case {"type": "array", "items": items}:
            return f"list[{_annotation(items, schemas)}]"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"dict[str, {_annotation(values, schemas)}]"
        case {"type": "object"}:
            return "dict[str, Any]"
        case {"type": kind}:
            return _TYPE_OF_FORMAT.get(schema.get("format", "")) or _SIMPLE_TYPES[kind]
    return "Any"


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()

    from portal.api.root import api

    MODULE.write_text(render(api.get_openapi_schema()))


if __name__ == "__main__":
    main()
