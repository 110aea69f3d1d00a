"""Fields keep the JSON keys that the run records of earlier releases have."""

import json
import uuid

import pytest

from hypervisor.protocol.messages import RunSpec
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


@pytest.mark.parametrize(
    ("model", "required", "field", "key", "value"),
    [
        (RunSpec, RUN, "for_file_access", "visit", True),
        (Record, {"spec": RUN, "lease_seconds": 1}, "from_boot_snapshot", "from_template", True),
    ],
)
def test_a_field_is_read_and_written_under_its_released_key(model, required, field, key, value):
    message = model.model_validate_json(json.dumps(required | {key: value}))

    assert message == model(**required, **{field: value})
    assert json.loads(message.model_dump_json())[key] == value
