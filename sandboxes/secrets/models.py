"""The tables of secrets."""

import uuid

from django.db import models
from django.utils import timezone

from common.encryption import decrypt
from sandboxes.models import Sandbox
from workspaces.models import User, Workspace


class Secret(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="secrets", db_index=False)
    # The name of its variable.
    name = models.CharField(max_length=128)
    encrypted_value = models.TextField()
    # Each is a name, with a port unless that is 443. With none, the secret is an ordinary variable.
    hosts = models.JSONField(default=list)

    # Who may attach it, besides owners and admins. An agent's token needs `for_agents` as well.
    for_developers = models.BooleanField(default=False)
    people = models.ManyToManyField(User, related_name="+")
    for_agents = models.BooleanField(default=False)
    sandboxes: "models.ManyToManyField[Sandbox, AttachedSecret]" = models.ManyToManyField(
        Sandbox, through="AttachedSecret", related_name="secrets"
    )

    saved_by = models.CharField(max_length=254)
    saved_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def placeholder(self) -> str:
        """It is the same in every sandbox, so it still works in a fork or in a snapshot's processes."""
        return f"sandglass_secret_{self.id.hex}"

    @property
    def in_guest(self) -> str:
        return self.placeholder if self.hosts else str(decrypt(self.encrypted_value))

    @property
    def attachable_by(self) -> list[str]:
        return (
            ["developers"]
            if self.for_developers
            else sorted(u.email for u in self.people.all()) or ["admins"]
        )


class AttachedSecret(models.Model):
    secret = models.ForeignKey(Secret, models.CASCADE, related_name="attachments")
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="+", db_index=False)
    # By which leave it was attached. Withdrawing that leave detaches the secret.
    developer = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    is_by_agent = models.BooleanField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["sandbox", "secret"], name="one_attachment_per_secret")
        ]

    def __str__(self) -> str:
        return f"{self.secret} in {self.sandbox}"


class SecretAuthority(models.Model):
    """The certificate authority that a workspace's guests trust, if they have a secret that is bound to hosts."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    certificate = models.TextField()
    encrypted_key = models.TextField()

    def __str__(self) -> str:
        return f"Authority of {self.workspace}"
