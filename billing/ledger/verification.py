"""Recomputes the ledger from its entries, and compares everything that is derived from them."""

from collections.abc import Iterator

from django.db import connection

# Each query returns one id for each fault. A query is one SQL statement, so it sees a consistent snapshot.
_CHECKS = {
    "Account {} has a balance that is not the sum of its entries": """
        SELECT account.id FROM billing_account account
        LEFT JOIN billing_entry entry ON entry.account_id = account.id
        GROUP BY account.id HAVING account.balance <> coalesce(sum(entry.amount), 0)
    """,
    "Account {} is overdrawn": "SELECT id FROM billing_account WHERE balance < 0 AND kind NOT IN ('issued', 'arrears')",
    "Posting {} is unbalanced": """
        SELECT posting.id FROM billing_posting posting
        LEFT JOIN billing_entry entry ON entry.posting_id = posting.id
        GROUP BY posting.id
        HAVING sum(entry.amount) IS DISTINCT FROM 0 OR sum(abs(entry.amount)) <> 2 * posting.amount
    """,
    "Hold {} is closed and still has credit": """
        SELECT hold.id FROM billing_hold hold JOIN billing_account account ON account.hold_id = hold.id
        WHERE hold.closed_at IS NOT NULL AND account.balance <> 0
    """,
    "Hold {} is not charged its seconds at its price": """
        SELECT id FROM billing_hold WHERE charged <> div(nanos_per_hour::numeric * billed_seconds, 3600)
    """,
    "Hold {} does not agree with its usage": """
        SELECT hold.id FROM billing_hold hold LEFT JOIN billing_usage usage ON usage.hold_id = hold.id
        GROUP BY hold.id
        HAVING hold.charged <> coalesce(sum(usage.amount), 0)
            OR hold.billed_seconds <> coalesce(sum(usage.seconds), 0)
    """,
    "Tally {} is not charged its quantity at its price": """
        SELECT id FROM billing_tally WHERE charged <> div((quantity - included) * nanos_per_unit, unit)
    """,
    "Tally {} does not agree with its usage": """
        SELECT tally.id FROM billing_tally tally LEFT JOIN billing_usage usage ON usage.tally_id = tally.id
        GROUP BY tally.id HAVING tally.charged <> coalesce(sum(usage.amount), 0)
    """,
    "Usage {} does not agree with its posting": """
        SELECT usage.id FROM billing_usage usage LEFT JOIN billing_posting posting ON posting.id = usage.posting_id
        WHERE usage.amount <> coalesce(posting.amount, 0)
    """,
    "The totals of {} do not agree with its usage": """
        SELECT wallet_id || ' for ' || month FROM (
            SELECT wallet_id, month, dimension, amount FROM billing_total WHERE dimension NOT IN ('label', 'token')
            UNION ALL
            SELECT wallet_id, date_trunc('month', day::timestamp)::date, dimension, -sum(amount)
            FROM billing_usage, unnest(ARRAY['day', 'line', 'meter', 'sandbox', 'size', 'person']) dimension
            WHERE dimension <> 'size' OR hold_id IS NOT NULL GROUP BY 1, 2, 3
        ) sides GROUP BY wallet_id, month, dimension HAVING sum(amount) <> 0
    """,
    "The daily totals of {} do not agree with its usage": """
        SELECT wallet_id || ' for ' || day FROM (
            SELECT wallet_id, day, dimension, amount FROM billing_daytotal
            UNION ALL
            SELECT wallet_id, day, dimension, -amount
            FROM billing_usage, LATERAL (
                SELECT 'person' UNION ALL SELECT 'size' WHERE hold_id IS NOT NULL
                UNION ALL SELECT unnest(ARRAY['label', 'label:' || name]) FROM jsonb_object_keys(labels) name
            ) facet (dimension)
        ) sides GROUP BY wallet_id, day, dimension HAVING sum(amount) <> 0
    """,
    "Statement {} does not close with the ledger's balance": """
        SELECT statement.id FROM billing_statement statement WHERE statement.closing <> (
            SELECT coalesce(sum(entry.amount), 0) FROM billing_entry entry
            JOIN billing_posting posting ON posting.id = entry.posting_id
            JOIN billing_account account ON account.id = entry.account_id
            WHERE posting.wallet_id = statement.wallet_id AND posting.month <= statement.month
                AND account.kind IN ('credit', 'held', 'arrears')
        )
    """,
}


def find_faults() -> Iterator[str]:
    with connection.cursor() as cursor:
        for fault, query in _CHECKS.items():
            cursor.execute(f"{query} LIMIT 100")
            yield from (fault.format(subject) for (subject,) in cursor.fetchall())
