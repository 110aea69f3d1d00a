"""The database itself refuses whatever would falsify the ledger."""

import pytest
from django.db import IntegrityError, connection, transaction

from billing.ledger.verification import find_faults
from billing.models import Account, Entry, Posting


@pytest.fixture
def accounts(team):
    mine = Account.objects.filter(wallet_id=team.workspace.id)
    return mine.get(kind="issued"), mine.get(kind="credit", grant__kind="prepaid")


def post(amount, *entries, key="test"):
    with transaction.atomic():
        posting = Posting.objects.create(
            wallet=entries[0][0].wallet,
            key=key,
            kind="grant",
            amount=amount,
            month=entries[0][0].wallet.open_month,
        )
        for account, change in entries:
            Entry.objects.create(posting=posting, account=account, amount=change)
    return posting


def test_a_balanced_posting_moves_the_balances(accounts):
    issued, credit = accounts

    post(5, (issued, -5), (credit, 5))

    assert Account.objects.get(pk=credit.pk).balance == credit.balance + 5


def test_an_unbalanced_posting_is_refused(accounts):
    with pytest.raises(IntegrityError, match="unbalanced"):
        post(5, (accounts[0], -4), (accounts[1], 6))


def test_an_overdraft_is_refused(accounts):
    issued, credit = accounts
    with pytest.raises(IntegrityError, match="no_overdraft"):
        post(credit.balance + 1, (credit, -credit.balance - 1), (issued, credit.balance + 1))


def test_a_key_is_used_once(accounts):
    with pytest.raises(IntegrityError, match="one_posting_per_key"):
        post(5, (accounts[0], -5), (accounts[1], 5), key="welcome")


def test_money_cannot_cross_between_workspaces(team, accounts):
    theirs = Account.objects.filter(wallet_id=team.outsider.workspace.id, kind="credit").first()
    with pytest.raises(IntegrityError, match="unbalanced"):
        post(5, (accounts[1], -5), (theirs, 5))


def test_an_old_posting_takes_no_more_entries(accounts):
    posting = post(5, (accounts[0], -5), (accounts[1], 5))
    more = [
        Entry(posting=posting, account=account, amount=n)
        for account, n in zip(accounts, (-1, 1), strict=True)
    ]

    with pytest.raises(IntegrityError, match="unbalanced"):
        Entry.objects.bulk_create(more)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE billing_entry SET amount = amount * 2",
        "UPDATE billing_posting SET description = ''",
        "UPDATE billing_account SET balance = balance + 1",
        "DELETE FROM billing_entry",
        "DELETE FROM billing_usage",
        "DELETE FROM billing_account",
        "TRUNCATE billing_entry",
        "DELETE FROM workspaces_auditevent",
    ],
)
def test_edits_and_deletes_are_refused(accounts, statement):
    with (
        pytest.raises(IntegrityError, match=r"append-only|only through entries"),
        connection.cursor() as cursor,
    ):
        cursor.execute(statement)


def test_verification_finds_what_was_changed_behind_the_triggers(accounts):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute("UPDATE billing_account SET balance = balance + 1 WHERE id = %s", [accounts[1].pk])

        assert list(find_faults()) == [
            f"Account {accounts[1].pk} has a balance that is not the sum of its entries"
        ]
        transaction.set_rollback(True)
