"""`sandglass-server doctor`: checks this machine, and says how to fix each problem."""

import argparse
import sys

import redis

from portal import environment, service_urls
from portal.database.clients import PostgresClients
from portal.installation import Installation, Problem
from portal.system import checks
from portal.system.sudo import run_hypervisor


def main(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()

    all_passed = True
    is_only_a_host = (installation.host.path / "membership.json").exists()
    for check in checks.BEFORE_HOST if is_only_a_host else (*checks.BEFORE_UP, check_database, check_redis):
        try:
            print(f"ok       {check(installation)}", flush=True)
        except Problem as problem:
            print(f"PROBLEM  {problem}", flush=True)
            all_passed = False

    if not all_passed:
        sys.exit(1)
    run_hypervisor(installation, "doctor")


def check_database(installation: Installation) -> str:
    if not environment.text("DATABASE_URL"):
        return "Sandglass runs its own PostgreSQL"
    return f"PostgreSQL {PostgresClients.find(installation).version} answers, and can be backed up"


def check_redis(installation: Installation) -> str:
    if not environment.text("REDIS_URL"):
        return "Sandglass runs its own Redis"
    try:
        with redis.Redis.from_url(
            service_urls.redis_url("REDIS_URL"), **service_urls.REDIS_TIMEOUTS
        ) as client:
            client.ping()
    except redis.RedisError as error:
        raise Problem(f"The Redis of REDIS_URL did not answer: {error}") from None
    return "Redis answers"
