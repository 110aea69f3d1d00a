"""The emails about an expiry that are waiting to be sent."""

from django.db import models

from sandboxes.models import Sandbox
from workspaces.models import User


class ExpiryEmail(models.Model):
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    # The expiry that it warns of. After an extension, the email is out of date.
    expires_at = models.DateTimeField()
    is_claimed = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Email to {self.user} about {self.sandbox}"
