"""Gives a new sandbox its image: at once if the workspace has it, and otherwise when its job has ended."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from common.errors import ApiError
from common.names import is_name
from sandboxes.images.access import find_image, is_digest, trust_scope, usable_images, visible_jobs
from sandboxes.images.job_requests import SANDBOX_OPTIONS, BuildRequest, key_of, queue_build, queue_pull
from sandboxes.models import Image, ImageJob, ImageSource, Sandbox, Setup, Snapshot
from sandboxes.options import CreateRequest
from sandboxes.registries.references import name_from, parse_reference
from workspaces.auth.actors import Actor


def check_choice(options: CreateRequest) -> None:
    if sum(map(bool, (options.image, options.snapshot, options.devcontainer))) > 1:
        message = (
            "Choose one of an image, a snapshot and a dev container. A snapshot keeps the image that it had."
        )
        raise ApiError("invalid", message, field="image")
    if options.devcontainer and not options.repo:
        raise ApiError(
            "invalid", "A dev container comes from a repository. Give its address too.", field="repo"
        )
    if options.devcontainer_file and not options.devcontainer:
        raise ApiError("invalid", "Only a dev container has a file. Ask for one too.", field="devcontainer")


def is_reference(text: str) -> bool:
    """A plain word is never looked for on Docker Hub, where a misspelt name could be anybody's image."""
    return not (is_name(plain := text.strip().lower()) or is_digest(plain))


def lock_image(actor: Actor, name: str) -> Image:
    try:
        return find_image(actor, name, _locking(actor))
    except ApiError as error:
        hint = (
            f" For Docker Hub's, write {name.strip().lower()}:latest."
            if is_name(name.strip().lower())
            else ""
        )
        raise ApiError(error.code, error.cause + hint, field="image") from None


def choose_image(actor: Actor, sandbox: Sandbox, options: CreateRequest, *, commit: str) -> None:
    """`commit` is the one that the sandbox's clone begins at. This runs in the transaction that saves the sandbox."""
    if options.devcontainer:
        _choose_devcontainer(actor, sandbox, options, commit)
    elif options.image and not is_reference(options.image):
        _use(sandbox, lock_image(actor, options.image))
    elif options.image:
        reference = parse_reference(options.image)
        if not _reuse(actor, sandbox, key_of(str(reference))):
            sandbox.disk.image_job = queue_pull(actor, reference, name=None, labels={})


def inherit_image(sandbox: Sandbox, snapshot: Snapshot) -> None:
    source = snapshot.source
    sandbox.has_docker |= source.has_docker
    if image := source.disk.image:
        _use(sandbox, image)
        if not sandbox.has_checkout:
            sandbox.disk.workdir = source.disk.workdir


def blocking_reason(sandbox: Sandbox) -> str | None:
    """Takes the image of a job that has succeeded, and raises the error of one that has not. The sandbox is locked."""
    if not sandbox.disk.awaits_image or not (job := sandbox.disk.image_job):
        return None
    if not job.ended_at:
        return f"Its image {job} is not ready yet."
    if not job.image:
        raise ApiError("image_error", f"Its image could not be made. {job.reason}"[:900], field="image")

    _use(sandbox, job.image)
    sandbox.disk.save(update_fields=["image", "workdir"])
    sandbox.save(update_fields=["has_docker"])
    if sandbox.has_setup:
        sandbox.setup.save()
    return None


def _choose_devcontainer(actor: Actor, sandbox: Sandbox, options: CreateRequest, commit: str) -> None:
    checkout, file = sandbox.checkout, options.devcontainer_file
    key = key_of(checkout.repo_url.lower(), commit, file)
    if not _reuse(actor, sandbox, key):
        machine = {name: getattr(options, name) for name in SANDBOX_OPTIONS}
        request = BuildRequest(repo=checkout.repo_url, branch=commit, file=file, devcontainer=True, **machine)
        # Each branch keeps one image, which its next commit replaces.
        line = key_of(checkout.repo_url.lower(), options.branch, file, trust_scope(actor))
        name = f"{name_from('dev-' + checkout.repo_url.rpartition('/')[2])}-{line[:8]}"
        sandbox.disk.image_job = queue_build(
            actor, request, name=name, labels=sandbox.labels, request_key=key
        )


def _reuse(actor: Actor, sandbox: Sandbox, key: str) -> bool:
    # Nobody in the workspace can change what a reference leads to.
    is_trusted = Q(source=ImageSource.PULL) | Q(trust_scope__in=("", trust_scope(actor)))
    made = _locking(actor).filter(is_trusted, request_key=key)
    if image := made.order_by("created_at").last():
        _use(sandbox, image)
        return True
    jobs: QuerySet[ImageJob] = visible_jobs(actor).filter(creator=actor.user, token_id=actor.token_id)
    sandbox.disk.image_job = jobs.filter(request_key=key, ended_at=None).first()
    return sandbox.disk.image_job is not None


def _locking(actor: Actor) -> QuerySet[Image]:
    return usable_images(actor).select_for_update(no_key=True)


def _use(sandbox: Sandbox, image: Image) -> None:
    sandbox.disk.image = image
    if image.devcontainer or not sandbox.has_checkout:
        sandbox.disk.workdir = image.workdir
    if image.devcontainer:
        sandbox.has_docker |= image.devcontainer["has_docker"]
        setup = sandbox.setup if sandbox.has_setup else Setup(sandbox=sandbox)
        setup.needs_create = sandbox.has_checkout and not sandbox.disk.snapshot_id
        sandbox.setup = setup
    # An image is locked before a wallet, and a snapshot's is not locked at all.
    transaction.on_commit(lambda: Image.objects.filter(id=image.id).update(last_used_at=timezone.now()))
