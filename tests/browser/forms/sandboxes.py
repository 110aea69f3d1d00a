"""The forms of the sandboxes package."""

from playwright.sync_api import expect

from sandglass import Drive
from tests.browser.forms.recipe import Recipe, audited


def a_repository(project):
    return {"url": project.url, "token": project.token}


def a_registered_repository(live, project):
    live.client.add_repository(project.url, token=project.token, writable=True)
    return {"url": project.url}


def another_workspace(live):
    """Its default may change without affecting other tests."""
    live.new_workspace("networked")


def a_preset(live, request):
    live.client.create_preset("twice", size="1vcpu-2gb", replace=True)
    request.addfinalizer(lambda: live.client.delete_preset("twice"))


def a_secret(live):
    live.client.set_secret("TWICE", "a long value", hosts=["api.example.com"])


def a_preview(live):
    (sandbox := live.create()).expose(3000)
    return {"sandbox": sandbox.id}


def a_drive(live):
    Drive.get_or_create("twice", client=live.client)


def a_short_life(live):
    return {"sandbox": live.create(ttl="1h").id}


def a_colleague(live):
    live.manage("add-member", "watcher@example.com")


def wait_for_the_shell(page, blanks):
    expect(page.locator(".screen")).to_contain_text("/workspace#")


RECIPES = [
    Recipe(
        "new-secret",
        "/w/main/workspace/secrets/",
        good={"Name": "TWICE", "Value": "a long value", "Hosts": "api.example.com"},
        bad={"Hosts": "http://api.example.com"},
        effects=audited("secret.set"),
    ),
    Recipe(
        "edit-secret",
        "/w/main/workspace/secrets/TWICE/",
        good={"Hosts": "api.example.com", "Their agents": True},
        bad={"Hosts": "elsewhere.example.com"},
        effects=audited("secret.set"),
        prepare=a_secret,
    ),
    Recipe(
        "expose",
        "/w/main/sandboxes/{sandbox}/ports/",
        good={"Port": "3000"},
        bad={"Port": "70000"},
        effects=audited("preview.expose"),
    ),
    Recipe(
        "share-preview",
        "/w/main/sandboxes/{sandbox}/ports/",
        good={"7d": True},
        bad={},
        effects=audited("preview.share"),
        prepare=a_preview,
    ),
    Recipe(
        "use-preset",
        "/w/main/presets/twice/",
        good={"Name": "twice"},
        bad={"Name": "a b"},
        effects=audited("sandbox.create"),
        prepare=a_preset,
    ),
    Recipe(
        "edit-preset",
        "/w/main/presets/twice/edit/",
        good={"Description": "For tests", "Labels": "team=web"},
        bad={"Labels": "web"},
        effects=audited("preset.save"),
        prepare=a_preset,
    ),
    Recipe(
        "settings",
        "/w/main/sandboxes/{sandbox}/settings/",
        good={"Labels": "team=web", "Disk": "30"},
        bad={"Disk": "10"},
        effects=audited("sandbox.update"),
    ),
    Recipe(
        "extend",
        "/w/main/sandboxes/{sandbox}/settings/",
        good={"4h": True},
        bad={"1d": True},
        effects=audited("sandbox.extend"),
        prepare=a_short_life,
    ),
    Recipe(
        "fork",
        "/w/main/sandboxes/{sandbox}/forks/",
        good={"Number of forks": "2", "Name": "forked"},
        bad={"Number of forks": "101"},
        effects=audited("sandbox.fork"),
    ),
    Recipe(
        "grow-drive",
        "/w/main/drives/twice/",
        good={"Largest size": "30"},
        bad={"Largest size": "10"},
        effects=audited("drive.grow"),
        prepare=a_drive,
    ),
    Recipe(
        "share-terminal",
        "/w/main/sandboxes/{sandbox}/terminal/",
        good={"Show this terminal to": "watcher@example.com"},
        bad={},
        effects=audited("terminal.share"),
        prepare=a_colleague,
        reach=wait_for_the_shell,
    ),
    Recipe(
        "rules",
        "/w/networked/workspace/rules/",
        good={"7d": True},
        bad={},
        effects=audited("workspace.lifetime", "networked"),
        prepare=another_workspace,
    ),
    Recipe(
        "limits",
        "/w/networked/workspace/developers/",
        good={"Sandboxes running": "3", "Monthly spend": "20"},
        bad={"Monthly spend": "1,50"},
        effects=audited("member.limits", "networked"),
        prepare=another_workspace,
    ),
    Recipe(
        "new-sandbox",
        "/w/main/new-sandbox/",
        good={"1 vCPU": True, "Variables": "KEY=value", "Labels": "team=web", "Isolation": ""},
        bad={"Labels": "team=a, Team=b"},
        effects=audited("sandbox.create"),
        button="Create sandbox",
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
