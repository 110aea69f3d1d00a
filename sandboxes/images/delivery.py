"""Sends an image to a host that needs it, and tells a host what a run's image is."""

from functools import partial
from typing import Any

from django.utils import timezone

from common.errors import ApiError
from hypervisor.client.host import HostClient, HostError
from hypervisor.protocol.messages import Environment, ImageSpec, RunReport, RunSpec
from sandboxes.hosts.client import call_host
from sandboxes.images.blobs import blob_path, max_image_bytes
from sandboxes.images.models import HostImage
from sandboxes.models import Host, Image, ImageJob, Sandbox

ATTEMPTS = 3


def deliver(host: Host, image: ImageSpec) -> int:
    """Returns the size of the image's files, once the host has unpacked them."""
    HostImage.objects.bulk_create([_row(host, image)], ignore_conflicts=True)
    with call_host(host) as client:
        return _send(client, image)


def _row(host: Host, image: ImageSpec, **more: Any) -> HostImage:
    digests = [layer.digest for layer in image.layers]
    return HostImage(host=host, workspace_id=image.workspace_id, key=image.id, digests=digests, **more)


def _send(client: HostClient, image: ImageSpec) -> int:
    for _ in range(ATTEMPTS):
        try:
            return client.send_image(
                image, partial(blob_path, image.workspace_id), max_bytes=max_image_bytes()
            )
        except FileNotFoundError:
            message = (
                "The image's layers are missing from the portal's files. Ask the operator to restore them."
            )
            raise ApiError("image_error", message) from None
        except HostError as error:
            # The host may have removed the first layers since it said that it had them.
            if error.code != "image_missing":
                raise ApiError(
                    "image_error" if error.code == "invalid" else error.code, error.message
                ) from error
    raise ApiError("host_error", "The host did not keep the image. Try again.")


def images_of(sandbox: Sandbox) -> list[ImageSpec]:
    """Returns the image that the sandbox boots from, and then any that its build reads. The default is not listed."""
    disk = sandbox.disk
    if disk.is_for_build and disk.image_job:
        return disk.image_job.builder_images
    return [disk.image.spec] if disk.image else []


def run_options(sandbox: Sandbox) -> dict[str, Any]:
    """Returns the fields of a `RunSpec` that follow from the sandbox's image."""
    disk, ids = sandbox.disk, [image.id for image in images_of(sandbox)]
    environment = Environment(
        workdir=disk.workdir, has_docker=sandbox.has_docker, is_for_build=disk.is_for_build
    )
    if image := disk.image:
        environment.variables, environment.user = image.variables, image.user
        environment.always_reads_profile = image.devcontainer is not None
    return {"image_id": ids[0] if ids else "", "source_ids": ids[1:], "environment": environment}


def start_with_images(sandbox: Sandbox, spec: RunSpec) -> RunReport:
    """Most hosts have the image already, so it is sent only if the start asks for it."""
    for _ in range(ATTEMPTS):
        with call_host(sandbox.host) as host:
            try:
                return host.start_run(spec)
            except HostError as error:
                if error.code != "image_missing":
                    raise
        try:
            for image in images_of(sandbox):
                deliver(sandbox.host, image)
        except ApiError as error:
            if error.code == "host_unreachable":
                raise
            return RunReport(id=spec.id, state="ended", cause="failed", detail=error.cause[:800])
    raise ApiError("host_error", "The host did not keep the image. Try again.")


def hosts_with(image: ImageSpec) -> set[int]:
    """Returns the hosts that have the image or, failing that, some of its first layers."""
    keys = [image.id_of_first(count) for count in range(len(image.layers) + 1)]
    held = list(HostImage.objects.filter(key__in=keys[1:]).values_list("key", "host"))
    longest = max((key for key, _ in held), key=keys.index, default=None)
    return {host_id for key, host_id in held if key == longest}


def note_built_on(host: Host, image: ImageSpec) -> None:
    HostImage.objects.bulk_create(
        [_row(host, image, built_on_at=timezone.now())],
        update_conflicts=True,
        unique_fields=["key", "host"],
        update_fields=["built_on_at"],
    )


def prepare_rebuild(job: ImageJob) -> None:
    """Unpacks what the next build will most likely begin from, while nobody is waiting."""
    if job.image and job.rebuild_layers:
        base = ImageSpec(workspace_id=job.workspace_id, layers=job.rebuild_layers)
        for copy in HostImage.objects.filter(key=job.image.spec.id, host__disk_is_low=False)[:1]:
            note_built_on(copy.host, base)
            deliver(copy.host, base)


def restore_images(host: Host) -> None:
    """Sends a host the images that its disks need and that it lacks, so that stopped sandboxes' files can be read."""
    with call_host(host) as client:
        missing = set(client.report().missing_images)
    for image in Image.objects.filter(disks__host=host).distinct() if missing else ():
        if image.spec.id in missing:
            missing.remove(image.spec.id)
            deliver(host, image.spec)
