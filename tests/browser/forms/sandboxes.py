"""The forms of the sandboxes package."""

from tests.browser.forms.recipe import Recipe, audited

RECIPES = [
    Recipe(
        "new-drive",
        "/w/main/drives/",
        good={"Name": "twice", "Largest size, in GiB": "5"},
        bad={"Largest size, in GiB": "five"},
        effects=audited("drive.create"),
    ),
    Recipe(
        "sharing",
        "/w/main/sandboxes/{sandbox}/access/",
        good={"Only some": True, "Start it whenever someone connects": True},
        bad={},
        effects=audited("sandbox.access"),
    ),
]
