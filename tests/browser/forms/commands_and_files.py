"""The forms of a sandbox's Commands and Files tabs."""

from tests.browser.forms.recipe import Recipe, audited


def with_a_file(live):
    sandbox = live.create()
    sandbox.upload("notes.txt", "one\n")
    return {"sandbox": sandbox.id}


RECIPES = [
    Recipe(
        "run-command",
        "/w/main/sandboxes/{sandbox}/commands/",
        good={"Command": "echo one\necho two"},
        bad={"Command": "  "},
        effects=audited("command.run"),
    ),
    Recipe(
        "edit-file",
        "/w/main/sandboxes/{sandbox}/files/?path=notes.txt",
        good={"Contents": "two\n"},
        bad={},
        effects=audited("file.upload"),
        prepare=with_a_file,
    ),
    Recipe(
        "rename-file",
        "/w/main/sandboxes/{sandbox}/files/?path=notes.txt",
        good={"New name": "renamed.txt"},
        bad={"New name": "missing/renamed.txt"},
        effects=audited("file.move"),
        prepare=with_a_file,
    ),
]
