"""Fields keep the JSON keys that hosts, agents and run records of earlier releases use."""

import json
import uuid

import pytest

from hypervisor.protocol.messages import CommandSpec, HostReport, RunReport, RunSpec, WarmPoolCounts
from hypervisor.runs.record import Record

ID = str(uuid.uuid4())
RUN = {
    "id": ID,
    "sandbox_id": ID,
    "host_name": "box",
    "vcpus": 1,
    "memory_mib": 512,
    "disk_gib": 1,
    "may_create_disk": False,
    "lease_seconds": 1,
}
HOST = {"isolation": "gvisor", "cores": 1, "memory_mib": 512, "accepting": True, "runs": []}
COUNTS = {"disk_gib": 5, "parts": 2, "machines": []}


@pytest.mark.parametrize(
    ("model", "required", "field", "key", "value"),
    [
        (RunSpec, RUN, "for_file_access", "visit", True),
        (RunReport, {"id": ID, "state": "running"}, "from_boot_snapshot", "from_template", True),
        (Record, {"spec": RUN, "lease_seconds": 1}, "from_boot_snapshot", "from_template", True),
        (WarmPoolCounts, {}, "blank_disks", "parts", 2),
        (HostReport, HOST, "warm_pool_target", "stock_wanted", COUNTS),
        (HostReport, HOST, "warm_pool_ready", "stock_ready", COUNTS),
        (CommandSpec, {"id": ID, "argv": ["git"]}, "accepts_git_connection", "answers_knock", True),
    ],
)
def test_a_field_is_read_and_written_under_its_released_key(model, required, field, key, value):
    message = model.model_validate_json(json.dumps(required | {key: value}))

    assert message == model(**required, **{field: value})
    assert json.loads(message.model_dump_json())[key] == value


def test_the_agent_is_sent_the_released_key():
    assert CommandSpec(id=ID, argv=["git"], accepts_git_connection=True).for_agent()["answers_knock"] is True
