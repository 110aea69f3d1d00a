"""The routes of the account and workspace pages."""

from collections.abc import Iterable

import allauth.account.urls
from allauth.mfa.base import views as second_factor
from allauth.mfa.recovery_codes import urls as recovery_codes
from allauth.mfa.totp import urls as authenticator_app
from allauth.mfa.webauthn import views as passkeys
from allauth.socialaccount.providers.openid_connect import views as single_sign_on
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView

from workspaces.accounts import views as accounts
from workspaces.administration import views as administration
from workspaces.audit import views as audit
from workspaces.login import cli_views
from workspaces.login import views as login
from workspaces.login.repeats import once_per_browser
from workspaces.members import views as members
from workspaces.service_accounts import views as service_accounts
from workspaces.ssh_keys import views as ssh_keys
from workspaces.tokens import views as tokens
from workspaces.webhooks import views as webhooks

# A workspace identifies a person by email address, so allauth's pages that change the address are left out.
_FROM_ALLAUTH = {
    "account_change_password",
    "account_inactive",
    "account_login",
    "account_logout",
    "account_reauthenticate",
    "account_reset_password",
    "account_reset_password_done",
    "account_reset_password_from_key",
    "account_reset_password_from_key_done",
    "account_set_password",
}

_PASSKEYS = [
    path("add/", passkeys.add_webauthn, name="mfa_add_webauthn"),
    path("sign-in/", passkeys.login_webauthn, name="mfa_login_webauthn"),
    path("confirm/", passkeys.reauthenticate_webauthn, name="mfa_reauthenticate_webauthn"),
    path("<int:pk>/remove/", passkeys.remove_webauthn, name="mfa_remove_webauthn"),
]


def _guarded(patterns: Iterable[URLPattern]) -> list[URLPattern]:
    """allauth's routes, made safe to send twice."""
    return [
        URLPattern(url.pattern, once_per_browser(url.callback), url.default_args, url.name)
        for url in patterns
    ]


_OF_ACCOUNT: list[URLPattern | URLResolver] = [
    path("", accounts.show, name="account"),
    path("tokens/", tokens.show, name="tokens"),
    path("tokens/<str:token>/revoke", tokens.revoke, name="revoke_token"),
    path("tokens/<str:token>/rotate", tokens.rotate, name="rotate_token"),
    path("ssh-keys/", ssh_keys.show, name="ssh_keys"),
    path("ssh-keys/<uuid:key>/remove", ssh_keys.remove, name="remove_ssh_key"),
    path("cli/", cli_views.show, name="cli"),
    path("signup/", login.sign_up, name="account_signup"),
    *_guarded(url for url in allauth.account.urls.urlpatterns if url.name in _FROM_ALLAUTH),
    path("two-factor/", RedirectView.as_view(pattern_name="account"), name="mfa_index"),
    path("two-factor/code/", once_per_browser(second_factor.authenticate), name="mfa_authenticate"),
    path("two-factor/confirm/", once_per_browser(second_factor.reauthenticate), name="mfa_reauthenticate"),
    path("two-factor/app/", include(_guarded(authenticator_app.urlpatterns))),
    path("passkeys/", RedirectView.as_view(pattern_name="account"), name="mfa_list_webauthn"),
    path("passkeys/", include(_guarded(_PASSKEYS))),
    path("two-factor/recovery-codes/", include(_guarded(recovery_codes.urlpatterns))),
    path(
        "oidc/<slug:provider_id>/login/",
        login.through_provider(single_sign_on.login),
        name="openid_connect_login",
    ),
    path(
        "oidc/<slug:provider_id>/callback/",
        login.through_provider(single_sign_on.callback),
        name="openid_connect_callback",
    ),
]

_OF_WORKSPACE = [
    path("", members.show, name="members"),
    path("members/role", members.change_role, name="change_role"),
    path("members/remove", members.remove, name="remove_member"),
    path("members/transfer", members.transfer_ownership, name="transfer_ownership"),
    path("invitations/<uuid:invitation>/again", members.invite_again, name="invite_again"),
    path("invitations/<uuid:invitation>/withdraw", members.withdraw, name="withdraw_invitation"),
    path("leave", accounts.leave, name="leave_workspace"),
    path("settings/", administration.show, name="workspace_settings"),
    path("close", administration.close, name="close_workspace"),
    path("service-accounts/", service_accounts.show, name="service_accounts"),
    path("service-accounts/<str:account>/rotate", service_accounts.rotate, name="rotate_service_account"),
    path("service-accounts/<str:account>/delete", service_accounts.delete, name="delete_service_account"),
    path("audit/", audit.show, name="audit"),
    path("audit/export", audit.export, name="export_audit"),
    path("webhooks/", webhooks.show_all, name="webhooks"),
    path("webhooks/<uuid:webhook>/", webhooks.show, name="webhook"),
    path("webhooks/<uuid:webhook>/test", webhooks.send_test, name="test_webhook"),
    path("webhooks/<uuid:webhook>/enable", webhooks.enable, name="enable_webhook"),
    path("webhooks/<uuid:webhook>/delete", webhooks.delete, name="delete_webhook"),
    path("webhooks/<uuid:webhook>/deliveries/<uuid:delivery>/again", webhooks.redeliver, name="redeliver"),
]

urlpatterns = [
    path("", login.home, name="home"),
    path("sign-in/<str:secret>", login.sign_in_by_link, name="sign_in_link"),
    path("join/<str:secret>", login.invitation, name="invitation"),
    path("cli", cli_views.approve_login, name="approve_login"),
    path("new-workspace/", accounts.new_workspace, name="new_workspace"),
    path("account/", include(_OF_ACCOUNT)),
    path("w/<slug:workspace>/", login.workspace_home, name="workspace_home"),
    path("w/<slug:workspace>/workspace/", include(_OF_WORKSPACE)),
]
