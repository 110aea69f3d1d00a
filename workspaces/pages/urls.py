"""The routes of the pages about people."""

import allauth.account.urls
from django.urls import include, path

from workspaces.pages import account, entrance

# An address identifies a person to a workspace, so allauth's pages that change it are left out.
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
    "account_signup",
}

urlpatterns = [
    path("", entrance.home, name="home"),
    path("w/<slug:workspace>/", entrance.home, name="workspace_home"),
    path("sign-in/<str:secret>", entrance.sign_in_by_link, name="sign_in_link"),
    path("account/", account.show, name="account"),
    path("account/ssh-keys", account.change_keys, name="change_keys"),
    path("account/tokens/<uuid:token_id>/revoke", account.revoke, name="revoke_token"),
    path("account/", include([url for url in allauth.account.urls.urlpatterns if url.name in _FROM_ALLAUTH])),
]
