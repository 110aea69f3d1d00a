"""Measures the Billing page's speed and the export's memory as usage rows accumulate."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import httpx
import psycopg

from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import RunningInstallation, running

ROWS = {"small": 10_000, "large": 1_000_000}

# Rows are inserted directly, because a million real charges would take hours. The totals' trigger still runs.
_FILL = """
WITH wallet AS (SELECT id FROM workspaces_workspace WHERE name = %(name)s),
hold AS (
    INSERT INTO billing_hold (
        id, wallet_id, created_at, subject_id, subject_name, creator_email, labels, size, multiplier, nanos_per_hour,
        minimum_seconds, increment_seconds, covered_seconds, short, billed_seconds, charged, closed_at
    )
    SELECT gen_random_uuid(), wallet.id, now(), gen_random_uuid(), 'box-' || n, mod(n, 50) || '@example.com',
        jsonb_build_object('project', 'p' || mod(n, 30)), '2vcpu-8gb', 1, 216000000, 0, 1, 0, '', 0, 0, now()
    FROM wallet, generate_series(1, %(rows)s / 20) n
    RETURNING id, wallet_id, subject_name, labels
)
INSERT INTO billing_usage (wallet_id, hold_id, subject_name, labels, created_at, started_at, day, late, seconds, amount)
SELECT wallet_id, id, subject_name, labels, now(), now(),
    date_trunc('month', now() AT TIME ZONE 'UTC')::date + n - 10, false, 300, 18000000
FROM hold, generate_series(0, 19) n
"""


def billing() -> Iterator[Comparison]:
    """Each sandbox has twenty usage rows. Half are in the month that the page shows, and half in the month before."""
    with running("gvisor") as live, live.browser() as http:
        _fill(live)

        def page(name: str, query: str = "") -> float:
            return timed(lambda: http.get(f"/w/{name}/billing/{query}").raise_for_status())

        by_label = f"?by=label:project&from={_days_from_now(-60)}&to={_days_from_now(0)}"
        pages = interleave(lambda: page("large"), lambda: page("small"), rounds=30)
        ranges = interleave(lambda: page("large", by_label), lambda: page("small", by_label), rounds=30)
        small, large = (_peak_during_export(live, http, name) for name in ROWS)

    yield Comparison("Billing page, 1,000,000 usage rows", "The same with 10,000", 2, *pages)
    yield Comparison(
        "Billing page by label over 61 days, 1,000,000 usage rows", "The same with 10,000", 2, *ranges
    )
    yield Comparison(
        "The portal's peak memory, exporting 1,000,000 rows", "Exporting 10,000", 1.2, [large], [small], "MB"
    )


def _days_from_now(days: int) -> date:
    return datetime.now(UTC).date() + timedelta(days=days)


def _fill(live: RunningInstallation) -> None:
    with psycopg.connect(live.installation.private_database_url, autocommit=True) as database:
        for name, rows in ROWS.items():
            live.manage("add-member", "owner@localhost", "--role=owner", f"--workspace={name}")
            database.execute(_FILL, {"name": name, "rows": rows})
        database.execute("VACUUM ANALYZE")


def _peak_during_export(live: RunningInstallation, http: httpx.Client, name: str) -> float:
    portal = Path("/proc", str(live.process_with("portal.server.daphne")))
    (portal / "clear_refs").write_text("5")
    with http.stream(
        "GET", f"/w/{name}/billing/export?from={_days_from_now(-60)}&to={_days_from_now(30)}"
    ) as response:
        lines = sum(chunk.count(b"\n") for chunk in response.iter_bytes())
    assert lines == ROWS[name] + 1
    return int((portal / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
