"""Rate limits."""

import pytest
import redis
from django.test import Client

from common import rate_limits
from common.errors import ApiError
from common.shared_redis import shared_redis
from tests.support.live import PASSWORD
from tests.support.team import Api


def test_a_token_is_told_when_to_come_back_and_holds_up_no_other(clock, team, settings):
    settings.REQUESTS_PER_MINUTE = 30
    busy = Api(team.admin)
    clock.advance(3)

    *fine, refused = (busy.call("GET", "/me") for _ in range(6))

    assert {response.status_code for response in fine} == {200}
    assert (refused.status_code, refused.json()["code"], refused["Retry-After"]) == (429, "rate_limited", "7")
    assert Api(team.admin).call("GET", "/me").status_code == 200
    clock.advance(7)
    assert busy.call("GET", "/me").status_code == 200


def test_a_high_rate_is_exact_and_seldom_asks_redis(clock, database):
    def increments():
        return shared_redis().info("commandstats").get("cmdstat_incrby", {"calls": 0})["calls"]

    before = increments()
    for _ in range(1050):
        rate_limits.limit_high_rate("busy", "calls", most=1050, seconds=10)

    assert increments() - before == 105
    with pytest.raises(ApiError, match="more than 1,050 calls"):
        rate_limits.limit_high_rate("busy", "calls", most=1050, seconds=10)


def test_guessing_tokens_is_limited(clock, team):
    guesser = Client(headers={"Authorization": "Bearer sgl_guess"})

    assert [guesser.get("/api/v1/me").status_code for _ in range(61)] == [401] * 60 + [429]
    assert Api(team.admin).call("GET", "/me").status_code == 200


def test_guessing_is_limited_while_redis_is_down(clock, team, monkeypatch, tmp_path):
    monkeypatch.setattr(rate_limits, "shared_redis", lambda: redis.Redis.from_url(f"unix://{tmp_path}/gone"))
    guesser = Client(headers={"Authorization": "Bearer sgl_guess"})

    assert [guesser.get("/api/v1/me").status_code for _ in range(61)] == [401] * 60 + [429]
    clock.advance(60)
    assert guesser.get("/api/v1/me").status_code == 401


def test_guessing_a_password_is_limited(clock, team):
    team.admin.user.set_password(PASSWORD)
    team.admin.user.save()

    def attempt(password):
        return Client().post("/account/login/", {"login": "admin@example.com", "password": password})

    assert [attempt("wrong").status_code for _ in range(5)] == [200] * 5
    assert ((refused := attempt(PASSWORD)).status_code, refused["Retry-After"]) == (429, "300")
    clock.advance(301)
    assert attempt(PASSWORD).status_code == 302
