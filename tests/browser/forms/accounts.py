"""The forms for members, webhooks, tokens, SSH keys and a person's own account."""

import secrets

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.browser.forms.recipe import Recipe, audited
from tests.browser.forms.signing_in import invited, join
from tests.support.live import PASSWORD, Browser


def a_member(live):
    blanks = invited(live)
    Browser(live.url).submit(blanks["link"], password=PASSWORD)
    ((membership,),) = live.query(
        "SELECT m.id FROM workspaces_membership m JOIN workspaces_user u ON u.id = m.user_id WHERE email = %s",
        blanks["email"],
    )
    return blanks | {"membership": membership}


def a_new_key(live):
    key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return invited(live) | {"key": key.decode()}


def a_waiting_login(live):
    return {"code": live.api.post("/logins", json={"machine": "twice"}).json()["code"]}


def enter_the_code(page, blanks):
    page.get_by_label("The code").fill(blanks["code"])
    page.keyboard.press("Enter")


def as_a_newcomer(path):
    """For a form whose effect would get in the way of other tests, if it were on the owner's account."""

    def reach(page, blanks):
        join(page)
        page.goto(path)

    return {"path": "{link}", "person": "", "reach": reach}


def a_spare_workspace(live):
    return {"name": live.client.create_workspace(f"spare-{secrets.token_hex(2)}").name}


RECIPES = [
    Recipe(
        "new-service-account",
        "/w/main/workspace/service-accounts/",
        good={"Name": "twice"},
        bad={"Name": "a b"},
        effects=audited("service_account.create"),
    ),
    Recipe(
        "workspace",
        "/w/{name}/workspace/settings/",
        good={"Name": "{name}-renamed"},
        bad={"Name": "main"},
        effects=audited("workspace.rename", "{name}-renamed"),
        prepare=a_spare_workspace,
    ),
    Recipe(
        "close-workspace",
        "/w/{name}/workspace/settings/",
        good={"Type the": "{name}"},
        bad={"Type the": "main"},
        effects=audited("workspace.close", "{name}"),
        prepare=a_spare_workspace,
    ),
    Recipe(
        "git-profile",
        good={"Name in commits": "Zoë"},
        bad={"Name in commits": "Zoë <zoe@example.com>"},
        effects=audited("account.git"),
        prepare=invited,
        **as_a_newcomer("/account/git/"),
    ),
    Recipe(
        "new-token",
        "/account/tokens/",
        good={"Name": "twice", "Expires after": "7 days", "Spend cap": "5", "Agent": True},
        bad={"Spend cap": "1,50"},
        effects=audited("token.create"),
    ),
    Recipe(
        "login-code",
        "/cli",
        good={"The code in your terminal": "{code}"},
        bad={"The code in your terminal": "BBBB-BBBB"},
        effects=None,
        prepare=a_waiting_login,
    ),
    Recipe(
        "deny-login",
        "/cli",
        good={},
        bad={},
        effects="SELECT count(*) FROM workspaces_devicelogin WHERE user_id IS NOT NULL AND NOT is_approved",
        prepare=a_waiting_login,
        reach=enter_the_code,
    ),
    Recipe(
        "invite",
        "/w/main/workspace/",
        good={"Invite people": "twice@example.com", "Role": "Finance"},
        bad={"Invite people": "twice@example.com, b@example"},
        effects=audited("invitation.create"),
    ),
    Recipe(
        "role-{membership}",
        "/w/main/workspace/",
        good={"Role of": "Finance"},
        bad={},
        effects=audited("member.role"),
        prepare=a_member,
    ),
    Recipe(
        "new-webhook",
        "/w/main/workspace/webhooks/",
        good={"URL": "http://127.0.0.1:9/hook", "task.ended": True},
        bad={"URL": "ftp://127.0.0.1/"},
        effects=audited("webhook.create"),
    ),
    Recipe(
        "approve-login",
        "/cli",
        good={},
        bad={},
        effects="SELECT count(*) FROM workspaces_devicelogin WHERE is_approved",
        prepare=a_waiting_login,
        reach=enter_the_code,
    ),
    Recipe(
        "new-ssh-key",
        good={"Public key": "{key}"},
        bad={"Public key": "ssh-ed25519 AAAA"},
        effects=audited("ssh_key.add"),
        prepare=a_new_key,
        **as_a_newcomer("/account/ssh-keys/"),
    ),
    Recipe(
        "time-zone",
        good={"Time zone": "Asia/Kathmandu"},
        bad={},
        effects="SELECT count(*) FROM workspaces_user WHERE time_zone = 'Asia/Kathmandu'",
        prepare=invited,
        **as_a_newcomer("/account/"),
    ),
    Recipe(
        "new-workspace",
        good={"Name": "twice"},
        bad={"Name": "main"},
        effects="SELECT count(*) FROM workspaces_workspace",
        prepare=invited,
        **as_a_newcomer("/new-workspace/"),
    ),
]
