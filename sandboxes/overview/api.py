"""The route for what the Overview page shows."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Query, Router
from pydantic import BaseModel, Field

from billing.money import to_text
from common.amounts import DecimalText
from common.timelines import Timeline
from sandboxes.models import Sandbox
from sandboxes.overview.findings import DEFAULT_IDLE, overview_of
from sandboxes.overview.forms import parse_idle
from workspaces.web.api import ApiRequest

router = Router(tags=["Sandboxes"])


class RunningSchema(BaseModel):
    at: datetime
    most: int


class FailureSchema(BaseModel):
    code: str
    person: str
    count: int
    latest_at: datetime
    message: str
    sandbox_id: UUID | None


class NamedSandbox(BaseModel):
    id: UUID
    name: str
    creator: str


class ExpiringSchema(NamedSandbox):
    expires_at: datetime


class IdleSchema(NamedSandbox):
    since: datetime
    price_per_hour: DecimalText


class OversizedSchema(NamedSandbox):
    size: str
    suggested_size: str
    saving_per_hour: DecimalText


class UnusedSchema(BaseModel):
    kind: Literal["drive", "snapshot"]
    name: str
    used_bytes: int
    cost_per_month: DecimalText


class OverviewSchema(BaseModel):
    """Each list of findings has the first eight."""

    running: int
    running_over_time: list[RunningSchema]
    failure_count: int
    failures: list[FailureSchema] = Field(description="Starts that failed, by person and cause.")
    expiring_count: int
    expiring: list[ExpiringSchema] = Field(description="Within a day.")
    idle_count: int
    idle: list[IdleSchema]
    oversized: list[OversizedSchema]
    unused: list[UnusedSchema] = Field(description="For two weeks.")


@router.get(
    "/overview", response=OverviewSchema, summary="Show what runs, failed, expires or is paid for in vain"
)
def show_overview(
    request: ApiRequest,
    span: Literal["1h", "24h", "7d"] = "24h",
    idle: Annotated[str, Query(description="How long a sandbox must have done nothing.")] = DEFAULT_IDLE,
) -> Any:
    found = overview_of(request.auth, Timeline.of(span), parse_idle(idle))
    return vars(found) | {
        "running_over_time": [{"at": at, "most": most} for at, most in found.running_over_time.items()],
        "failures": [vars(latest) | {"count": attempts} for latest, attempts in found.failures],
        "expiring": [_named(each) | {"expires_at": each.expires_at} for each in found.expiring],
        "idle": [
            _named(each) | {"since": run.use.quiet_since, "price_per_hour": to_text(run.hold.nanos_per_hour)}
            for each in found.idle
            if (run := each.run)
        ],
        "oversized": [
            _named(each)
            | {"size": each.size.name, "suggested_size": to.size.name, "saving_per_hour": to_text(saving)}
            for each, to, saving in found.oversized
        ],
        "unused": [
            {
                "kind": item.kind,
                "name": item.name,
                "used_bytes": item.used_bytes,
                "cost_per_month": to_text(cost),
            }
            for item, cost in found.unused
        ],
    }


def _named(sandbox: Sandbox) -> dict[str, Any]:
    return {"id": sandbox.id, "name": sandbox.name, "creator": sandbox.creator_email}
