"""Schemathesis, against the OpenAPI document of a real installation with a running sandbox."""

import os
import random
import re
import uuid

import hypothesis
import pytest
import requests
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from sandglass import Drive, Sandbox
from tests.support.live import Browser

# Raise it for a deeper search.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "8"))


@pytest.mark.thorough
def test_no_request_meets_a_server_error(live):
    client = live.new_workspace("fuzzed")
    live.api.put(
        "/workspace/network",
        json={"mode": "none", "enforced": True},
        headers={"Sandglass-Workspace": "fuzzed"},
    ).raise_for_status()
    live.manage("set-limits", "fuzzed", "--sandboxes=2")
    token, chance = client.create_token("fuzzer").token, random.Random(1)
    sandbox = Sandbox.create(client=client, size="1vcpu-2gb", network="none")
    real = {
        "sandbox": sandbox.id,
        "command": sandbox.exec("true").id,
        "webhook": client.add_webhook("http://127.0.0.1:9/").id,
        "drive": Drive.get_or_create("cache", client=client).id,
        "snapshot": sandbox.save_snapshot("saved").id,
        "upload": str(uuid.uuid4()),
    }
    schema = schemathesis.openapi.from_dict(Browser(live.url).get("/api/v1/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]

    def attack(case):
        # Most requests get past the lookup, and none leaves this machine.
        for name in (case.path_parameters or {}).keys() & real.keys():
            if chance.random() < 0.8:
                case.path_parameters[name] = real[name]
        for name in ("url", "repo"):
            if isinstance(case.body, dict) and re.search("[/:]", str(case.body.get(name))):
                case.body[name] = "http://127.0.0.1:9/owner/name"
        # Adding a registry contacts it, whatever the network's policy.
        if case.path.endswith("/registries") and isinstance(case.body, dict) and "host" in case.body:
            case.body["host"] = "127.0.0.1:9"
        headers = {"Authorization": f"Bearer {token}", "Sandglass-Workspace": "fuzzed"}
        if case.path.endswith("/files/watch"):
            # A watch's response never ends.
            request = case.as_transport_kwargs(base_url=live.url, headers=headers)
            with requests.request(**request, stream=True, timeout=30) as response:
                assert response.status_code < 500
            return
        case.call_and_validate(
            base_url=live.url, headers=headers, checks=[not_a_server_error, response_schema_conformance]
        )

    # What ends the sandbox or the network's policy comes last.
    endings = ("/network", "/stop", "/{sandbox}", "/{webhook}")
    for operation in sorted(
        operations,
        key=lambda each: (each.method == "delete", each.method != "get" and each.path.endswith(endings)),
    ):
        cases = hypothesis.strategies.one_of(
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )
        checks = hypothesis.settings(
            max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck), phases=["generate"]
        )
        checks(hypothesis.given(cases)(attack))()

    assert len(operations) > 60
    for made in client.tokens():
        if made.name != "owner.env":
            client.revoke_token(made.id)
