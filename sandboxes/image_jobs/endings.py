"""Records how a job ended. A job that succeeded gets its image in the same transaction."""

import hashlib
import json
import shutil
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from billing.metering import meters
from common.names import printable
from common.notifications import notify_pages
from sandboxes.access import may_control
from sandboxes.background import queue_for_worker
from sandboxes.builds.sandboxes import delete_sandboxes_of
from sandboxes.images.access import require_control_of, trust_scope
from sandboxes.images.blobs import TEMPORARY, blobs_locked, folder_for
from sandboxes.images.collection import collect_soon, mark_deleted
from sandboxes.images.documents import Content
from sandboxes.images.work import Work
from sandboxes.models import Image, ImageJob, ImageJobState, ImageSource
from workspaces.audit.log import audit
from workspaces.webhooks.events import emit


@transaction.atomic
def end_job(
    job_id: UUID, state: ImageJobState, reason: str, *, code: str = "", image: Image | None = None
) -> bool:
    """Returns False if the job had ended already."""
    job = ImageJob.objects.select_for_update(no_key=True).get(id=job_id)
    if job.ended_at:
        return False
    job.state, job.reason, job.error_code, job.image = state, printable(reason).strip()[:2000], code, image
    job.ended_at, job.encrypted_request, job.pinned = timezone.now(), "", []
    job.save()
    if state == ImageJobState.FAILED:
        audit(job.workspace, "image.fail", job, reason=job.reason[:500])
    facts = {name: getattr(job, name) for name in ("id", "name", "state", "reason", "labels")}
    emit(job.workspace_id, "image.ended", **facts, creator=job.creator_email, digest=image and image.digest)
    queue_for_worker("clear_up_image_job", job.id, 600)
    notify_pages(job.workspace_id)
    return True


def store_image(work: Work, content: Content, size_bytes: int, devcontainer: dict[str, Any] | None) -> None:
    job, layers = work.job, [layer.model_dump() for layer in content.layers]
    digest = content.digest or _digest_of([layers, content.config, devcontainer])
    with blobs_locked(job.workspace_id):
        if not ImageJob.objects.select_for_update(no_key=True).filter(
            id=job.id, ended_at=None, attempts=job.attempts
        ):
            return
        is_pulled = job.source == ImageSource.PULL
        new = Image(
            **{
                name: getattr(job, name)
                for name in ("workspace", "name", "source", "origin", "request_key", "labels")
            },
            creator_email=job.creator_email,
            token=work.actor.token,
            trust_scope=trust_scope(work.actor),
            digest=digest,
            layers=layers,
            config=content.config,
            devcontainer=devcontainer,
            used_bytes=size_bytes,
            last_used_at=timezone.now() if devcontainer else None,
        )
        image = _put_in_place(work, new, may_rename=is_pulled and not work.request["is_named"])
        end_job(job.id, ImageJobState.SUCCEEDED, "" if image is new else "It has not changed.", image=image)


def clear_up(job: ImageJob) -> None:
    """Removes what an attempt leaves behind, however it ended."""
    delete_sandboxes_of(job)
    if job.ended_at:
        shutil.rmtree(folder_for(TEMPORARY, "jobs") / str(job.id), ignore_errors=True)
        collect_soon(job.workspace_id)


def _put_in_place(work: Work, new: Image, *, may_rename: bool) -> Image:
    named = work.job.workspace.images.filter(name=new.name, deleted_at=None).select_for_update(no_key=True)
    if (old := named.first()) and (old.digest, old.layers, old.config) == (
        new.digest,
        new.layers,
        new.config,
    ):
        if old.trust_scope == new.trust_scope or not new.trust_scope:
            named.update(request_key=new.request_key, origin=new.origin, trust_scope=new.trust_scope)
        return old
    if old and may_rename and not (old.origin == new.origin and _may_replace(work, old)):
        new.name = f"{new.name[:54].rstrip('-')}-{new.digest[7:15]}"
        return _put_in_place(work, new, may_rename=False)
    if old:
        require_control_of(work.actor, old)
        audit(work.actor, "image.delete", old, reason="A new one took its name.")
        mark_deleted(old)

    new.save(force_insert=True)
    meters.record_size(new.workspace_id, new.subject, new.used_bytes, token_id=new.token_id)
    audit(work.actor, "image.create", new, digest=new.digest, size=new.used_bytes)
    return new


def _may_replace(work: Work, image: Image) -> bool:
    token = work.actor.agent_token
    return may_control(work.actor, image) and (not token or image.token_id == token.id)


def _digest_of(document: object) -> str:
    return f"sha256:{hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()}"
