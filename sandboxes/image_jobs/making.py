"""One attempt at a job, from its request to its stored image."""

from typing import Any
from uuid import UUID

from django.template.defaultfilters import filesizeformat

from common.errors import ApiError
from hypervisor.protocol.messages import ImageSpec
from sandboxes.builds.repositories import open_checkout
from sandboxes.builds.stages import build_dockerfile, read_dockerfile, without_ignored
from sandboxes.builds.trees import FileTree
from sandboxes.devcontainers.building import build_devcontainer
from sandboxes.hosts.placement import open_capacities, open_hosts
from sandboxes.image_jobs.endings import end_job, store_image
from sandboxes.images import delivery, job_logs
from sandboxes.images.documents import Content, check_limits
from sandboxes.images.imports import import_image
from sandboxes.images.pulls import pull_image
from sandboxes.images.uploads import archive_of
from sandboxes.images.work import Work
from sandboxes.models import Host, ImageJob, ImageJobState, ImageSource
from sandboxes.registries.references import parse_reference

# After one of these, the job is tried again.
_PASSING_ERRORS = ("host_unreachable", "unavailable")


def attempt_job(job_id: UUID) -> None:
    job = ImageJob.objects.get(id=job_id)
    try:
        _make(Work(job))
    except ApiError as error:
        job_logs.append(job.id, f"{error.message}\n".encode(errors="replace"))
        if error.code in _PASSING_ERRORS:
            ImageJob.objects.filter(id=job.id, ended_at=None).update(reason=error.message[:500])
        elif ImageJob.objects.filter(id=job.id, attempts=job.attempts).exists():
            end_job(job.id, ImageJobState.FAILED, error.message, code=error.code)


def _make(work: Work) -> None:
    devcontainer: dict[str, Any] | None = None
    match work.job.source:
        case ImageSource.PULL:
            content = pull_image(work, parse_reference(work.job.origin))
        case ImageSource.IMPORT:
            content = import_image(work, archive_of(work.job.id))
        case ImageSource.BUILD:
            content = _build(work)
        case _:
            content, devcontainer = build_devcontainer(work)
    check_limits(content)

    # Only a host can tell that the layers are sound, and the first sandbox then need not wait for them.
    spec = ImageSpec(workspace_id=work.job.workspace_id, layers=content.layers)
    work.announce("Unpacking the image.")
    size_bytes = delivery.deliver(_choose_host(work, spec), spec)
    work.log(f"The image has {filesizeformat(size_bytes)} of files.")
    store_image(work, content, size_bytes, devcontainer)


def _build(work: Work) -> Content:
    request, files = work.build, FileTree(work)
    folder = request.context or "."
    if request.upload:
        files = FileTree.read(work, archive_of(work.job.id), "The context")
    elif request.repo:
        with open_checkout(work) as read_files:
            files = read_files(".", large=True)

    if request.dockerfile:
        text, context = request.dockerfile, files.below(folder)
        # Whoever uploads a context has applied its rules, which may be those of a Dockerfile that is not in it.
        if request.repo:
            context = without_ignored(context, context.text(".dockerignore"))
    else:
        text, context = read_dockerfile(files, folder, request.file)
    return build_dockerfile(work, text, context, arguments=request.build_args, target=request.target)


def _choose_host(work: Work, spec: ImageSpec) -> Host:
    if (
        waiting := open_hosts()
        .filter(id__in=work.job.disks.filter(is_for_build=False).values("host"))
        .first()
    ):
        return waiting
    having = delivery.hosts_with(spec)
    capacities = [each for each in open_capacities() if not each.host.disk_is_low]
    if not capacities:
        raise ApiError("no_capacity", "No host can take the image now. Ask the operator.")
    return max(
        capacities, key=lambda each: (not each.host.trouble, each.host.id in having, each.free_memory_mib)
    ).host
