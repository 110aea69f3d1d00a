"""A workspace's rule about how its people sign in.

A session, a token and an SSH key each carry *proofs*: the rules that were met by the sign-in from which they came.
"""

from collections.abc import Collection

from allauth.account.authentication import get_authentication_records
from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.http import HttpRequest

from common.errors import ApiError
from workspaces.models import SignInRule, User, Workspace

_PROOF_OF_METHOD = {"mfa": SignInRule.TWO_FACTOR.value, "socialaccount": SignInRule.SINGLE_SIGN_ON.value}


class SignInRuleError(ApiError):
    def __init__(self, workspace: Workspace) -> None:
        how = "a second factor" if workspace.sign_in_rule == SignInRule.TWO_FACTOR else settings.OIDC_NAME
        super().__init__(
            "forbidden",
            f"{workspace} requires signing in with {how}.",
            api_advice=(
                "Sign in to the portal that way. Then log the CLI in again, "
                "or on your Account page rotate this token without a grace period, or add this SSH key again."
            ),
        )
        self.workspace = workspace


def proofs_of_session(request: HttpRequest, user: User) -> tuple[str, ...]:
    methods = {record["method"] for record in get_authentication_records(request, user)}
    return tuple(proof for method, proof in _PROOF_OF_METHOD.items() if method in methods)


def meets_rule(rule: str, user: User, proofs: Collection[str]) -> bool:
    """A service account never signs in. Someone who has turned their second factor off no longer meets that rule."""
    if rule == SignInRule.ANY or user.is_service:
        return True
    return rule in proofs and (rule != SignInRule.TWO_FACTOR or is_mfa_enabled(user))
