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

_TABLES = ["billing_grant", "billing_posting", "billing_entry", "billing_usage"]


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial"), ("workspaces", "0002_append_only")]
    operations = [
        migrations.RunSQL([APPEND_ONLY.format(table=table) for table in _TABLES]),
        migrations.RunSQL([BALANCES_FOLLOW_ENTRIES, POSTINGS_BALANCE]),
    ]
