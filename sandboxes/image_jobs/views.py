"""The Images pages."""

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from billing import clock
from billing.prices.lists import price_list_at
from sandboxes.access import visible_sandboxes
from sandboxes.image_jobs import actions
from sandboxes.image_jobs.forms import (
    ArchiveChunkForm,
    BuildImageForm,
    ImportImageForm,
    LogPlaceForm,
    PullImageForm,
)
from sandboxes.image_jobs.usage import usage_of
from sandboxes.images import job_logs, uploads
from sandboxes.images.access import find_image, find_job, kept_images, visible_jobs
from sandboxes.images.actions import delete_image, empty_build_cache
from sandboxes.models import ImageJob
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page

MAX_SHOWN_JOBS = 20


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        actions.require_allowed(actor)
        return _open(
            request,
            actions.pull_image(actor=actor, labels={}, **submitted(request, PullImageForm).cleaned_data),
        )

    page = paged(request, kept_images(actor).defer("layers"))
    context = {
        "tab": "images",
        "page": page,
        "rows": usage_of(actor, page.rows),
        "unfinished": visible_jobs(actor).filter(ended_at=None).order_by("-created_at")[:MAX_SHOWN_JOBS],
        "prices": price_list_at(clock.now()),
        "form": PullImageForm(),
    }
    return render_page(request, "sandboxes/images/images.html", context)


@require_POST
@workspace_page
def delete(request: PageRequest, image: str) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    if (deleted := delete_image(actor=actor, image=find_image(actor, image, kept_images(actor)))).erase_at:
        messages.success(
            request, f"{deleted} is deleted. Its files stay until no sandbox or snapshot needs them."
        )
    return stay(request, "images", actor.workspace.name)


@workspace_page
def build(request: PageRequest) -> HttpResponse:
    actions.require_allowed(actor := request.actor)
    if request.method == "POST":
        return _open(
            request,
            actions.build_image(actor=actor, **submitted(request, BuildImageForm, actor=actor).arguments()),
        )
    return render_page(request, "sandboxes/images/build.html", {"form": BuildImageForm(actor=actor)})


@workspace_page
def import_archive(request: PageRequest) -> HttpResponse:
    actions.require_allowed(actor := request.actor)
    if request.method == "POST":
        return _open(
            request,
            actions.import_image(actor=actor, labels={}, **submitted(request, ImportImageForm).cleaned_data),
        )
    return render_page(request, "sandboxes/images/import.html", {"form": ImportImageForm()})


@require_POST
@workspace_page
def upload(request: PageRequest) -> HttpResponse:
    actions.require_allowed(request.actor)
    uploads.write_chunk(actor=request.actor, data=request.body, **query_values(request, ArchiveChunkForm))
    return HttpResponse(status=204)


@workspace_page
def show_jobs(request: PageRequest) -> HttpResponse:
    page = paged(request, visible_jobs(request.actor).defer("pinned", "builder_layers"))
    return render_page(request, "sandboxes/images/jobs.html", {"tab": "jobs", "page": page})


@require_POST
@workspace_page
def empty_cache(request: PageRequest) -> HttpResponse:
    empty_build_cache(actor=request.actor)
    messages.success(request, "The build cache is empty.")
    return stay(request, "image_jobs", request.actor.workspace.name)


@workspace_page
def show_job(request: PageRequest, job: str) -> HttpResponse:
    actor, found = request.actor, find_job(request.actor, job)
    if request.method == "POST":
        actions.cancel_job(actor=actor, job=found)
        return stay(request, "image_job", actor.workspace.name, found.id)

    sandboxes = visible_sandboxes(actor).filter(disk__image_job=found).select_related("disk", "run__hold")
    builders = [each for each in sandboxes if each.disk.is_for_build]
    context = {
        "job": found,
        "has_builders": bool(builders),
        "cost": sum(each.cost for each in builders),
        "waiting": [each for each in sandboxes if not each.disk.is_for_build and not each.is_gone],
    }
    return render_page(request, "sandboxes/images/job.html", context)


@workspace_page
def log(request: PageRequest, job: str) -> HttpResponse:
    """With an `offset`, this answers static/js/job_log.js. Without one, it is a download."""
    found, offset = find_job(request.actor, job), query_values(request, LogPlaceForm)["offset"]
    if offset is None:
        (path := job_logs.log_path(found.id)).touch()
        headers = {
            "Content-Disposition": content_disposition_header(
                as_attachment=True, filename=f"{found.name}.log"
            )
        }
        return HttpResponse(path.read_bytes(), content_type="application/octet-stream", headers=headers)
    excerpt = job_logs.read(found.id, offset)
    return JsonResponse(excerpt._asdict() | {"has_ended": found.ended_at is not None})


def _open(request: PageRequest, job: ImageJob) -> HttpResponse:
    return go_to(request, "image_job", request.actor.workspace.name, job.id)
