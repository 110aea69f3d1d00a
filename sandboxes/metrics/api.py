"""The route for a sandbox's metrics."""

from datetime import datetime
from typing import Annotated, Any

from ninja import Query, Router
from pydantic import BaseModel

from sandboxes.access import find_sandbox
from sandboxes.metrics.samples import metrics_of
from workspaces.web.api import ApiRequest

router = Router(tags=["Metrics"])


class SampleSchema(BaseModel):
    at: datetime
    cpu_cores: float
    memory_bytes: float
    disk_bytes: float
    received_bytes_per_second: float
    sent_bytes_per_second: float


class SampleList(BaseModel):
    samples: list[SampleSchema]


@router.get("/sandboxes/{sandbox}/metrics", response=SampleList, summary="Show a sandbox's resource use")
def list_metrics(
    request: ApiRequest, sandbox: str, seconds: Annotated[int, Query(ge=1, le=86400)] = 900
) -> Any:
    return {"samples": metrics_of(find_sandbox(request.auth, sandbox), seconds)}
