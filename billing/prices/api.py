"""The route that lists prices."""

from typing import Any

from ninja import Router, Schema
from pydantic import Field

from billing import clock
from billing.money import to_text
from billing.prices.lists import current_prices, price_list_at
from common.amounts import DecimalText
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest

router = Router(tags=["Billing"])


class PriceSchema(Schema):
    size: str
    multiplier: DecimalText
    price_per_hour: DecimalText
    minimum_seconds: int
    increment_seconds: int
    persistent_increment_seconds: int


class RateSchema(Schema):
    meter: str
    unit: str
    price: DecimalText
    included: int = Field(description="Units that are free each month.")


class PriceList(Schema):
    prices: list[PriceSchema]
    meters: list[RateSchema]


@router.get("/billing/prices", response=PriceList, summary="List the prices in force")
def list_prices(request: ApiRequest) -> Any:
    request.auth.require(Ability.SEE_PRICES)
    prices = [
        {
            "size": p.size,
            "multiplier": f"{p.multiplier.normalize():f}",
            "price_per_hour": to_text(p.tariff.nanos_per_hour),
            "persistent_increment_seconds": p.persistent_increment_seconds,
            **vars(p.tariff),
        }
        for p in current_prices().values()
    ]
    meters = [
        {
            "meter": rate.meter,
            "unit": rate.meter.unit,
            "price": to_text(rate.nanos),
            "included": rate.included,
        }
        for rate in price_list_at(clock.now()).rates
    ]
    return {"prices": prices, "meters": meters}
