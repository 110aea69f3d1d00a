"""The forms that sign someone in, or change how they sign in. Each recipe has a new account of its own."""

import secrets

from tests.browser.forms.recipe import Recipe, audited
from tests.support.chromium import authenticator_code, turn_on_two_factor
from tests.support.live import PASSWORD

NEW_PASSWORD = "another long password"


def invited(live):
    email = f"{secrets.token_hex(4)}@example.com"
    return {"email": email, "link": live.client.invite(email).invitations[0].link}


def added_by_the_operator(live):
    return {"link": live.manage("add-member", f"{secrets.token_hex(4)}@example.com").split()[-1]}


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def join(page):
    page.get_by_label("Choose a password").fill(PASSWORD)
    press(page, "Create your account")


def join_with_two_factor(page):
    join(page)
    page.goto("/account/two-factor/app/activate/")
    turn_on_two_factor(page)


def to_sign_in(page, blanks):
    join(page)
    press(page, "Sign out")


def to_set_password(page, blanks):
    press(page, "Continue")
    page.goto("/account/password/set/")


def to_change_password(page, blanks):
    join(page)
    page.goto("/account/password/change/")


def to_turn_on(page, blanks):
    join(page)
    page.goto("/account/two-factor/app/activate/")
    return {"code": authenticator_code(page)}


def to_turn_off(page, blanks):
    join_with_two_factor(page)
    page.goto("/account/two-factor/app/deactivate/")


def to_new_recovery_codes(page, blanks):
    join_with_two_factor(page)
    page.goto("/account/two-factor/recovery-codes/generate/")


def to_second_factor(page, blanks):
    join_with_two_factor(page)
    code = page.get_by_label("Unused codes").inner_text().split()[0]
    press(page, "Sign out")
    page.get_by_label("Email").fill(blanks["email"])
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    return {"code": code}


def to_confirm_by_password(page, blanks):
    join(page)
    page.goto("/account/reauthenticate/")


def to_confirm_by_code(page, blanks):
    join_with_two_factor(page)
    code = page.get_by_label("Unused codes").inner_text().split()[0]
    page.goto("/account/two-factor/confirm/")
    return {"code": code}


def recipe(form, action, *, good=None, bad=None, prepare=invited, **options):
    return Recipe(
        form, "{link}", good or {}, bad or {}, action and audited(action), prepare, person="", **options
    )


RECIPES = [
    recipe(
        "new-account", "member.join", good={"Choose a password": PASSWORD}, bad={"Choose a password": "short"}
    ),
    recipe("sign-in-link", "account.sign_in", prepare=added_by_the_operator),
    recipe(
        "account_login",
        "account.sign_in",
        good={"Email": "{email}", "Password": PASSWORD},
        bad={"Password": "wrong"},
        reach=to_sign_in,
    ),
    recipe(
        "account_set_password",
        "account.set_password",
        good={"Password": PASSWORD, "Password (again)": PASSWORD},
        bad={"Password (again)": "different"},
        prepare=added_by_the_operator,
        reach=to_set_password,
    ),
    recipe(
        "account_change_password",
        "account.change_password",
        good={
            "Current password": PASSWORD,
            "New password": NEW_PASSWORD,
            "New password (again)": NEW_PASSWORD,
        },
        bad={"Current password": "wrong"},
        reach=to_change_password,
    ),
    recipe(
        "mfa_activate_totp",
        "account.add_second_factor",
        good={"Authenticator code": "{code}"},
        bad={"Authenticator code": "wrong"},
        reach=to_turn_on,
    ),
    Recipe(
        "mfa_generate_recovery_codes",
        "{link}",
        good={},
        bad={},
        # Each new set of codes is a new row.
        effects="SELECT max(id) FROM mfa_authenticator",
        prepare=invited,
        person="",
        reach=to_new_recovery_codes,
    ),
    recipe(
        "account_reauthenticate",
        None,
        good={"Password": PASSWORD},
        bad={"Password": "wrong"},
        reach=to_confirm_by_password,
    ),
    recipe(
        "mfa_reauthenticate", None, good={"Code": "{code}"}, bad={"Code": "wrong"}, reach=to_confirm_by_code
    ),
    recipe("mfa_deactivate_totp", "account.remove_second_factor", reach=to_turn_off),
    recipe(
        "mfa_authenticate",
        "account.sign_in",
        good={"Code": "{code}"},
        bad={"Code": "wrong"},
        reach=to_second_factor,
    ),
]
