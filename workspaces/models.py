"""Users, workspaces, the secrets that identify people, and the audit log."""

import uuid
from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models import Q
from django.utils import timezone

# Each service account's address ends with this. No mail can reach a name under .invalid.
SERVICE_DOMAIN = ".service.invalid"


class Role(models.TextChoices):
    OWNER = "owner"
    ADMIN = "admin"
    DEVELOPER = "developer"
    MEMBER = "member"
    FINANCE = "finance"


class Scope(models.TextChoices):
    READ_ONLY = "read-only", "Read-only"
    EXEC = "exec"
    AGENT = "agent"
    FULL = "full"


class SignInRule(models.TextChoices):
    ANY = "any", "Any method"
    TWO_FACTOR = "two-factor", "Two-factor"
    SINGLE_SIGN_ON = "single-sign-on", "Single sign-on"


class User(AbstractBaseUser):
    email = models.EmailField(unique=True)
    # Staff are the installation's operators. Being staff gives no role in any workspace.
    is_staff = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    # False for a user who joined by a copied link, until an email or single sign-on verifies their address.
    is_proven = models.BooleanField(default=True)
    # A user who signed up gets the allowance and the welcome credit for one workspace.
    is_owed_free_credit = models.BooleanField(default=False)
    # When the account was last recovered or its password reset. Anything that was opened before then is closed.
    reclaimed_at = models.DateTimeField(null=True)
    time_zone = models.CharField(max_length=64, default="UTC")
    # What the user's own sandboxes get.
    git_name = models.CharField(max_length=100, blank=True, db_default="", default="")
    git_email = models.CharField(max_length=254, blank=True, db_default="", default="")
    dotfiles_url = models.CharField(max_length=500, blank=True, db_default="", default="")
    created_at = models.DateTimeField(default=timezone.now)

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"

    @property
    def is_service(self) -> bool:
        return self.email.endswith(SERVICE_DOMAIN)


class Workspace(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.SlugField(max_length=63, unique=True)
    # Null if the operator created the workspace.
    founder = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    is_demo = models.BooleanField(default=False)
    sign_in_rule = models.CharField(
        max_length=16, choices=SignInRule, default=SignInRule.ANY, db_default="any"
    )
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class FormerName(models.Model):
    """It still leads to its workspace, and no other workspace can take it."""

    name = models.CharField(max_length=63, primary_key=True)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="former_names")

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="one_role_per_workspace")]

    def __str__(self) -> str:
        return f"{self.user} in {self.workspace}"


class Invitation(models.Model):
    """An invitation to a workspace or, without a workspace, a person's own request to sign up."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=16, choices=Role, blank=True)
    sender = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    # The token that created this invitation. Revoking the token withdraws the invitation.
    token = models.ForeignKey("ApiToken", models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    is_emailed = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["email", "workspace"], name="one_invitation_per_address")
        ]

    def __str__(self) -> str:
        return self.email

    @property
    def is_expired(self) -> bool:
        return self.expires_at <= timezone.now()


class ApiToken(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    # The workspace in which the token was created.
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    # The token that created this token. Revoking the parent revokes this token too.
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="+")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    # After a rotation, the secret before it may go on working for a while.
    former_digest = models.CharField(max_length=64, blank=True, db_default="", default="", db_index=True)
    former_until = models.DateTimeField(null=True)
    # When a rotation last began the token's lifetime again.
    renewed_at = models.DateTimeField(null=True)
    # The sign-in rules that the token meets.
    proofs = models.JSONField(default=list, db_default=[])
    # The start of the secret, which is enough for its owner to recognise it.
    hint = models.CharField(max_length=16)
    scope = models.CharField(max_length=16, choices=Scope)
    # Made by `sandglass login`, and so revoked by `sandglass logout`.
    is_login = models.BooleanField(default=False)
    # The most that the runs started with this token may ever cost, in all workspaces together.
    spend_cap = models.DecimalField(max_digits=18, decimal_places=9, null=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    # Not a column. It is the digest of the secret with which a request authenticated.
    presented_digest = ""

    def __str__(self) -> str:
        return self.name

    @property
    def is_confined(self) -> bool:
        """Whether the token works only in its own workspace.

        A full token is not confined, since it could create a token for any other workspace anyway.
        """
        return self.scope != Scope.FULL

    @property
    def spend_cap_text(self) -> str | None:
        return None if self.spend_cap is None else f"{self.spend_cap.normalize():f}"

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class SshKey(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.CASCADE, related_name="ssh_keys")
    name = models.CharField(max_length=100)
    fingerprint = models.CharField(max_length=64, unique=True)
    public_key = models.TextField()
    # The sign-in rules that the key meets.
    proofs = models.JSONField(default=list, db_default=[])
    # The token that added this key. Revoking the token removes the key.
    token = models.ForeignKey(ApiToken, models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class DeviceLogin(models.Model):
    """A CLI login that is waiting for approval of its code. `user` is set once someone approves or denies it."""

    code = models.CharField(max_length=8, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    machine = models.CharField(max_length=80)
    address = models.GenericIPAddressField(null=True)
    expires_at = models.DateTimeField()
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="+")
    is_approved = models.BooleanField(default=False)
    proofs = models.JSONField(default=list, db_default=[])

    def __str__(self) -> str:
        return f"{self.code[:4]}-{self.code[4:]}"


class IdempotentRequest(models.Model):
    """The response to a request with an Idempotency-Key. The response is empty while the request is in progress."""

    key_digest = models.CharField(max_length=64, primary_key=True)
    request_digest = models.CharField(max_length=64)
    encrypted_answer = models.TextField(blank=True, db_column="sealed_answer")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.key_digest


class AuditEvent(models.Model):
    """An append-only record of an action.

    It holds names and not foreign keys, so it outlives the rows that it names.
    """

    # Null for an event that concerns the whole installation.
    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField(default=timezone.now)
    # Empty when Sandglass itself acted, as on expiry.
    actor = models.CharField(max_length=254, blank=True)
    by_operator = models.BooleanField(default=False)
    token_id = models.UUIDField(null=True)
    token_name = models.CharField(max_length=100, blank=True)
    address = models.GenericIPAddressField(null=True)
    action = models.CharField(max_length=64)
    subject_id = models.CharField(max_length=64)
    subject_name = models.CharField(max_length=254)
    detail = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "-created_at"], name="audit_by_workspace"),
            models.Index(fields=["subject_id", "-created_at"], name="audit_by_subject"),
            models.Index(fields=["-created_at"], condition=Q(by_operator=True), name="audit_of_operators"),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.subject_name}"
