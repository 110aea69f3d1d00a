"""The ledger's rules, held a second time by the database, against any bug or careless query."""

from django.db import migrations

APPEND_ONLY = """
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
"""

# With the check constraint on a balance, this is also what refuses an overdraft.
BALANCES_FOLLOW_ENTRIES = """
CREATE FUNCTION apply_entry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE billing_account SET balance = balance + NEW.amount WHERE id = NEW.account_id;
    RETURN NULL;
END $$;

CREATE TRIGGER apply_entry AFTER INSERT ON billing_entry FOR EACH ROW EXECUTE FUNCTION apply_entry();

CREATE FUNCTION guard_account() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (TG_OP = 'INSERT' AND NEW.balance = 0) OR (TG_OP = 'UPDATE' AND pg_trigger_depth() > 1) THEN
        RETURN NEW;
    END IF;
    RAISE integrity_constraint_violation USING MESSAGE = 'an account changes only through entries';
END $$;

CREATE TRIGGER guard_account BEFORE INSERT OR UPDATE OR DELETE ON billing_account
    FOR EACH ROW EXECUTE FUNCTION guard_account();
"""

# Comparing with the posting's amount also keeps entries from being added to it later.
POSTINGS_BALANCE = """
CREATE FUNCTION check_posting() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    checked bigint := to_jsonb(NEW) ->> TG_ARGV[0];
BEGIN
    PERFORM FROM billing_posting posting
        JOIN billing_entry entry ON entry.posting_id = posting.id
        JOIN billing_account account ON account.id = entry.account_id
        WHERE posting.id = checked
        GROUP BY posting.id
        HAVING sum(entry.amount) = 0
            AND sum(abs(entry.amount)) = 2 * posting.amount
            AND bool_and(account.wallet_id = posting.wallet_id);
    IF NOT FOUND THEN
        RAISE integrity_constraint_violation USING MESSAGE = 'posting ' || checked || ' is unbalanced';
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON billing_posting DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_posting('id');
CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON billing_entry DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_posting('posting_id');
"""

CLOSED_MONTHS_STAY_CLOSED = """
CREATE FUNCTION check_month() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM billing_statement WHERE wallet_id = NEW.wallet_id AND month >= NEW.month;
    IF FOUND THEN
        RAISE integrity_constraint_violation USING MESSAGE = 'the month of ' || NEW.month || ' is closed';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER check_month BEFORE INSERT ON billing_posting FOR EACH ROW EXECUTE FUNCTION check_month();
"""

TOTALS_FOLLOW_USAGE = """
CREATE FUNCTION add_to_totals() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO billing_total AS total (wallet_id, month, dimension, key, name, seconds, quantity, amount)
    SELECT usage.wallet_id, date_trunc('month', usage.day::timestamp)::date, facet.dimension, facet.key,
        coalesce(min(facet.name), facet.key), coalesce(sum(usage.seconds) FILTER (WHERE source.meter = 'compute'), 0),
        coalesce(sum(usage.quantity), 0), sum(usage.amount)
    FROM added usage
    CROSS JOIN LATERAL (
        SELECT 'compute', size, subject_id, subject_name::text, creator_email, token_id, labels
        FROM billing_hold WHERE id = usage.hold_id
        UNION ALL
        SELECT meter, NULL, subject_id, subject_name || coalesce(' (' || nullif(subject_kind, 'sandbox') || ')', ''),
            creator_email, token_id, labels
        FROM billing_tally WHERE id = usage.tally_id
    ) source (meter, size, subject_id, subject_name, creator_email, token_id, labels)
    CROSS JOIN LATERAL (
        VALUES
            ('day', to_char(usage.day, 'YYYY-MM-DD'), NULL),
            ('line', CASE WHEN usage.late THEN 'late' ELSE concat_ws(':', source.meter, source.size) END, NULL),
            ('meter', source.meter, NULL),
            ('sandbox', source.subject_id::text, source.subject_name),
            ('size', source.size, NULL),
            ('person', source.creator_email, NULL),
            ('token', source.token_id::text, NULL),
            ('label', CASE WHEN source.labels = '{}' THEN '' END, 'No label')
        UNION ALL
        SELECT 'label', key || '=' || value, NULL FROM jsonb_each_text(source.labels)
    ) facet (dimension, key, name)
    WHERE facet.key IS NOT NULL
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (wallet_id, month, dimension, key)
    DO UPDATE SET seconds = total.seconds + excluded.seconds, quantity = total.quantity + excluded.quantity,
        amount = total.amount + excluded.amount;
    RETURN NULL;
END $$;

CREATE TRIGGER add_to_totals AFTER INSERT ON billing_usage REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION add_to_totals();
"""

_TABLES = ["billing_grant", "billing_posting", "billing_entry", "billing_usage", "billing_statement"]


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial"), ("workspaces", "0002_append_only")]
    operations = [
        migrations.RunSQL([APPEND_ONLY.format(table=table) for table in _TABLES]),
        migrations.RunSQL(
            [BALANCES_FOLLOW_ENTRIES, POSTINGS_BALANCE, CLOSED_MONTHS_STAY_CLOSED, TOTALS_FOLLOW_USAGE]
        ),
    ]
