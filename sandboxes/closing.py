"""What goes when a person leaves a workspace, and when a workspace is closed."""

from typing import Any

from django.db.models import Q

from common.errors import ApiError
from sandboxes.developers.models import DeveloperLimits
from sandboxes.images.models import CachedStep
from sandboxes.models import GONE_OR_GOING, OnExpiry, Sharing, State
from sandboxes.previews.models import PreviewGrant
from sandboxes.registries.models import Registry
from sandboxes.secrets.models import Secret, SecretAuthority
from sandboxes.terminals.models import TerminalShare
from workspaces.models import User, Workspace


def on_member_removed(workspace: Workspace, user: User, **_: Any) -> None:
    Sharing.members.through.objects.filter(sharing__sandbox__workspace=workspace, user=user).delete()
    TerminalShare.objects.filter(sandbox__workspace=workspace, colleague=user).delete()
    Secret.people.through.objects.filter(secret__workspace=workspace, user=user).delete()
    PreviewGrant.objects.filter(preview__sandbox__workspace=workspace, creator=user).delete()
    DeveloperLimits.objects.filter(workspace=workspace, email=user.email).delete()


def on_workspace_closing(workspace: Workspace, **_: Any) -> None:
    """Closing deletes nobody's files, so it is refused while there are any."""
    awaits_snapshot = Q(state=State.DELETING, wanted=State.EXPIRED, on_expiry=OnExpiry.SNAPSHOT)
    counts = {
        "sandboxes": workspace.sandboxes.filter(~Q(state__in=GONE_OR_GOING) | awaits_snapshot).count(),
        "drives": workspace.drives.filter(deleted_at=None).count(),
        "snapshots": workspace.snapshots.filter(deleted_at=None).count(),
        "images": workspace.images.filter(deleted_at=None).count()
        + workspace.image_jobs.filter(ended_at=None).count(),
    }
    if left := [f"{kind} ({count:,})" for kind, count in counts.items() if count]:
        raise ApiError("conflict", f"{workspace} still has {', '.join(left)}. Delete those first.")
    workspace.repositories.all().delete()
    workspace.secrets.all().delete()
    SecretAuthority.objects.filter(workspace=workspace).delete()
    workspace.presets.all().delete()
    Registry.objects.filter(workspace=workspace).delete()
    CachedStep.objects.filter(workspace=workspace).delete()
