"""The routes for developers' limits."""

from typing import Any

from ninja import Router
from pydantic import BaseModel, Field, StrictInt

from billing.money import to_text
from common.amounts import DecimalText, parse_amount
from sandboxes.developers import actions
from sandboxes.developers.limits import Limits, Standing, own_standing, standings_of, stored_limits
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["People"])


class LimitsSchema(BaseModel):
    """Null is no limit."""

    max_running: int | None
    largest_size: str | None
    monthly_spend: DecimalText | None


class StandingSchema(LimitsSchema):
    email: str
    running: int
    spent: DecimalText = Field(description="In this month.")

    @classmethod
    def of(cls, standing: Standing) -> "StandingSchema":
        used = {"running": standing.running, "spent": to_text(standing.spent)}
        return cls(email=standing.email, **used, **_fields(standing.limits))


class DeveloperList(BaseModel):
    defaults: LimitsSchema
    developers: list[StandingSchema]


class LimitChanges(Body):
    """An omitted limit stays unchanged. Null removes it, and one developer then has the default."""

    person: str | None = Field(None, description="A developer's address. Without it, these are the defaults.")
    max_running: StrictInt | None = None
    largest_size: str | None = None
    monthly_spend: str | None = None


@router.get("/me/limits", response=StandingSchema, summary="Show your own limits and cost")
def show_own_limits(request: ApiRequest) -> StandingSchema:
    return StandingSchema.of(own_standing(request.auth))


@router.get("/limits", response=DeveloperList, summary="List the developers, with their limits and cost")
def list_limits(request: ApiRequest) -> Any:
    emails, workspace = actions.developers_of(request.auth), request.auth.workspace
    stored = stored_limits(workspace, emails)
    standings = standings_of(workspace, emails, stored)
    return {"defaults": _fields(stored[""]), "developers": [StandingSchema.of(each) for each in standings]}


@router.patch("/limits", response=DeveloperList, summary="Change one developer's limits, or the defaults")
def change_limits(request: ApiRequest, payload: LimitChanges) -> Any:
    changes = payload.model_dump(exclude_unset=True)
    if payload.monthly_spend is not None:
        changes["monthly_spend"] = parse_amount(payload.monthly_spend, field="monthly_spend")
    actions.set_limits(actor=request.auth, **changes)
    return list_limits(request)


def _fields(limits: Limits) -> dict[str, Any]:
    return {
        "max_running": limits.max_running,
        "largest_size": limits.largest_size and limits.largest_size.name,
        "monthly_spend": None if limits.monthly_spend is None else to_text(limits.monthly_spend),
    }
