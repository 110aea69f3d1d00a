"""Returns an account to its rightful owner, and locks out anyone else who had access."""

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.utils import timezone

from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator, memberships_of
from workspaces.auth.dependents import lock_credentials
from workspaces.auth.revocation import announce_revocation
from workspaces.login.links import issue_sign_in_link
from workspaces.models import DeviceLogin, Invitation, SignInLink, User, Workspace


@transaction.atomic
def recover_account(*, operator: Operator, user: User, revoke: bool) -> str:
    """Removes the password and the second factor, which also ends every session. Returns a sign-in link."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Authenticator.objects.filter(user=user).delete()
    SignInLink.objects.filter(user=user).delete()
    if revoke:
        _revoke_everything(user)

    workspaces: list[Workspace | None] = [membership.workspace for membership in memberships_of(user)]
    for workspace in workspaces or [None]:
        audit_operator(operator, workspace, "account.recover", user, revoked=revoke)
    reclaim(user)
    return issue_sign_in_link(user, operator=None)


def reclaim(user: User) -> None:
    """Records that someone else may have controlled the account until now, which ends their open connections."""
    user.reclaimed_at = timezone.now()
    user.save(update_fields=["reclaimed_at"])
    announce_revocation()


@transaction.atomic
def prove_email(user: User) -> None:
    """Marks the user's email address as verified.

    Anyone who can copy an invitation's link can create an account for any address, and wait for the address's owner
    to use it. So when an address is first verified, all credentials created until then stop working. A second factor
    stays, since otherwise reading someone's mail would bypass it. Removing a stranger's second factor needs
    `recover_account`.
    """
    if User.objects.filter(pk=user.pk, is_proven=False).update(is_proven=True):
        user.is_proven = True
        _revoke_everything(user)
        reclaim(user)


def _revoke_everything(user: User) -> None:
    lock_credentials(user)
    user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    user.ssh_keys.all().delete()
    Invitation.objects.filter(sender=user).delete()
    DeviceLogin.objects.filter(user=user).delete()
    SocialAccount.objects.filter(user=user).delete()
