"""The forms of a sandbox's Commands, Files and Changes tabs."""

from tests.browser.forms.recipe import Recipe, audited


def with_a_file(live):
    sandbox = live.create()
    sandbox.upload("notes.txt", "one\n")
    return {"sandbox": sandbox.id}


def with_a_change(live):
    sandbox = live.create()
    sandbox.exec("git init -q; echo one > notes.txt")
    return {"sandbox": sandbox.id}


RECIPES = [
    Recipe(
        "commit",
        "/w/main/sandboxes/{sandbox}/changes/",
        good={"Commit message": "Add notes"},
        bad={"Commit message": " "},
        effects=audited("command.run"),
        prepare=with_a_change,
    ),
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
