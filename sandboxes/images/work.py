"""What a running job works with: its actor, its blobs and its log."""

from functools import cached_property

from common.encryption import decrypt
from common.errors import ApiError
from common.names import printable
from common.notifications import notify_pages
from sandboxes.images import job_logs
from sandboxes.images.blobs import JobBlobs
from sandboxes.images.job_requests import BuildRequest
from sandboxes.models import ImageJob
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import reload_actor
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, SignInRule


def actor_of(job: ImageJob) -> Actor:
    """Raises an error once whoever asked for the job could no longer do so. How they signed in was checked then."""
    if not job.creator:
        raise ApiError("forbidden", "The account that asked for it is closed.")
    token = ApiToken(id=job.token_id) if job.token_id else None
    actor = reload_actor(Actor(job.creator, job.workspace, "", token, proofs=tuple(SignInRule.values)))
    actor.require(Ability.MANAGE_SANDBOXES)
    return actor


class Work:
    def __init__(self, job: ImageJob) -> None:
        self.job, self.actor = job, actor_of(job)
        self.blobs = JobBlobs(job)
        self.request = decrypt(job.encrypted_request)

    @cached_property
    def build(self) -> BuildRequest:
        return BuildRequest(**self.request)

    def log(self, line: str) -> None:
        job_logs.append(self.job.id, f"{line}\n".encode(errors="replace"))

    def announce(self, line: str) -> None:
        """Logs the line, and shows it in lists as what the job is doing."""
        self.log(line)
        ImageJob.objects.filter(id=self.job.id, ended_at=None).update(reason=printable(line)[:200])
        notify_pages(self.job.workspace_id)
