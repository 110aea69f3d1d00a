"""The forms of the workspaces package."""

from tests.browser.forms.recipe import Recipe, audited

RECIPES = [
    Recipe(
        "new-token",
        "/account/tokens/",
        good={"Name": "twice", "Expires after": "7 days", "Spend cap": "5", "Agent": True},
        bad={"Spend cap": "1,50"},
        effects=audited("token.create"),
    ),
]
