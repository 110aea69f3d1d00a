"""The forms of Billing and Operations."""

from tests.browser.forms.recipe import Recipe, audited


def by_operator(action):
    return f"SELECT count(*) FROM workspaces_auditevent WHERE by_operator AND action = '{action}'"


def own_workspace(live):
    """So that the other tests' budget and limits stay as they are."""
    live.new_workspace("forms")


def size_to_forget(live, request):
    request.addfinalizer(lambda: live.forget_size("7vcpu-7gb"))


def prices_to_cancel(live, request):
    request.addfinalizer(lambda: live.manage("set-prices", "--cancel=2098-01-01"))


def a_budget(live):
    live.new_workspace("forms").set_budget("10", label="team=row")
    return {"pk": live.query("SELECT id FROM billing_budget WHERE key = 'team=row'")[0][0]}


RECIPES = [
    Recipe(
        "new-budget",
        "/w/forms/billing/budgets/",
        good={"A label": True, "Label": "team=web", "Amount a month": "40"},
        bad={"Label": "web"},
        effects=audited("budget.set", "forms"),
        prepare=own_workspace,
    ),
    Recipe(
        "budget-{pk}",
        "/w/forms/billing/budgets/",
        good={"Budget for": "40"},
        bad={"Budget for": "1,50"},
        effects=audited("budget.set", "forms"),
        prepare=a_budget,
    ),
    Recipe(
        "company",
        "/w/forms/billing/statements/",
        good={"Company": "Acme Ltd", "Also email to": "books@example.com"},
        bad={"Also email to": "books"},
        effects=audited("statement.company", "forms"),
        prepare=own_workspace,
    ),
    Recipe(
        "budget",
        "/w/forms/billing/",
        good={"Monthly budget": "40"},
        bad={"Monthly budget": "1,50"},
        effects=audited("budget.set", "forms"),
        prepare=own_workspace,
    ),
    Recipe(
        "top-up",
        "/w/main/billing/",
        good={"Amount to add": "30"},
        bad={"Amount to add": "30 pesos"},
        effects="SELECT count(*) FROM billing_payment",
    ),
    Recipe(
        "new-host",
        "/operations/",
        good={"The host's name": "twice"},
        bad={"The host's name": "a b"},
        effects=by_operator("host.invite"),
        button="Get its command",
    ),
    Recipe(
        "new-size",
        "/operations/prices/",
        good={"vCPUs": "7", "Memory, in GB": "7", "Its multiplier": "3"},
        bad={"vCPUs": "0"},
        effects=by_operator("size.add"),
        prepare=size_to_forget,
    ),
    Recipe(
        "prices",
        "/operations/prices/",
        good={"A minute at 1×": "0.02", "From, in UTC": "2098-01-01"},
        bad={"A minute at 1×": "cheap"},
        effects=by_operator("prices.change"),
        prepare=prices_to_cancel,
    ),
    Recipe(
        "limits",
        "/operations/workspaces/forms/",
        good={"Sandboxes at once": "1,000"},
        bad={"Sandboxes at once": "many"},
        effects=by_operator("workspace.limits"),
        prepare=own_workspace,
    ),
    Recipe(
        "credit",
        "/operations/credit/",
        good={"Workspace": "forms", "Amount": "5", "Reference": "TWICE-1"},
        bad={"Workspace": "nobody"},
        effects=by_operator("credit.grant"),
        prepare=own_workspace,
    ),
]
