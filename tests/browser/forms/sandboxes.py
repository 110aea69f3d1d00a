"""The forms of the sandboxes package."""

from tests.browser.forms.recipe import Recipe, audited


def a_repository(project):
    return {"url": project.url, "token": project.token}


def a_registered_repository(live, project):
    live.client.add_repository(project.url, token=project.token, writable=True)
    return {"url": project.url}


def another_workspace(live):
    """Its default may change without affecting other tests."""
    live.new_workspace("networked")


RECIPES = [
    Recipe(
        "new-sandbox",
        "/w/main/new-sandbox/",
        good={"1 vCPU": True, "Secret variables": "KEY=value", "Labels": "team=web", "Isolation": ""},
        bad={"Labels": "team=a, Team=b"},
        effects=audited("sandbox.create"),
    ),
    Recipe(
        "new-task",
        "/w/main/new-task/",
        good={"Repository": "{url}", "Command": "true", "1 vCPU": True, "Start from branch": ""},
        bad={"Start from branch": "missing"},
        effects=audited("task.create"),
        prepare=a_registered_repository,
    ),
    Recipe(
        "new-repository",
        "/w/main/workspace/repositories/",
        good={"Address": "{url}", "Token": "{token}"},
        bad={"Token": "wrong"},
        effects=audited("repository.register"),
        prepare=a_repository,
    ),
    Recipe(
        "new-snapshot",
        "/w/main/sandboxes/{sandbox}/storage/",
        good={"Snapshot name": "twice"},
        bad={"Snapshot name": "not a name"},
        effects=audited("snapshot.create"),
    ),
    Recipe(
        "sandbox-network",
        "/w/main/sandboxes/{sandbox}/network/",
        good={"Allow-list": True, "Allowed hosts": "a.test"},
        bad={"Allowed hosts": "a.test:443"},
        effects=audited("sandbox.network"),
    ),
    Recipe(
        "default-network",
        "/w/networked/workspace/rules/",
        good={"Allow-list": True, "Allowed hosts": "a.test"},
        bad={"Allowed hosts": "a.test:443"},
        effects="SELECT count(*) FROM workspaces_auditevent WHERE action = 'workspace.network'",
        prepare=another_workspace,
    ),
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
