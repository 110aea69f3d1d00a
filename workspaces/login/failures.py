"""Records failed sign-ins in the audit log of each of the account's workspaces."""

from typing import Literal

from common.errors import ApiError
from common.rate_limits import limit_rate
from workspaces.audit.log import audit_stranger
from workspaces.auth.digests import digest_of
from workspaces.models import Membership

# Anyone can fail to sign in, and the log is never pruned.
MAX_A_DAY = 10


def record_failed_sign_in(email: str, *, factor: Literal["password", "code"], address: str | None) -> None:
    """Counts and looks up an unknown address like any other, and tells the caller nothing about it.

    A wrong code means that someone has got past the password, so codes have a count of their own, which wrong passwords
    cannot use up.
    """
    email = email.strip().lower()
    try:
        count = limit_rate(f"failed-{factor}:{digest_of(email)}", "failures", most=MAX_A_DAY, seconds=86400)
    except ApiError:
        return

    detail = {"factor": factor, "is_last": count == MAX_A_DAY}
    for membership in Membership.objects.filter(user__email=email).select_related("user", "workspace"):
        audit_stranger(membership.workspace, "account.sign_in_failed", membership.user, address, **detail)
