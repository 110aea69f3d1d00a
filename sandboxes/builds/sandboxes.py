"""The sandboxes that a job works in. Each is an ordinary one: metered, limited and audited as its creator's."""

import contextlib
import secrets
from collections.abc import Callable, Iterator

from billing.spending import hiding_figures_from
from common.errors import ApiError
from hypervisor.agent.frames import LARGE_WINDOW, Kind
from hypervisor.protocol.messages import Layer
from sandboxes.commands.actions import open_process
from sandboxes.commands.invocations import Invocation
from sandboxes.create.actions import build_sandbox, insert_sandbox
from sandboxes.hosts.streams import wait_for
from sandboxes.images.job_requests import MAX_JOB_SECONDS, SANDBOX_OPTIONS
from sandboxes.images.work import Work
from sandboxes.lifecycle.actions import finish_start
from sandboxes.lifecycle.convergence import converge_if_possible, converge_soon
from sandboxes.lifecycle.transitions import request_end
from sandboxes.locks import locked
from sandboxes.models import GONE_OR_GOING, KEPT, MAX_DISK_GIB, ImageJob, Sandbox, State
from sandboxes.options import CreateRequest
from workspaces.audit.log import audit

# If a job dies with its worker, its sandbox stops being charged after this long.
IDLE_SECONDS = 120

Receive = Callable[[bytes], object]


@contextlib.contextmanager
def job_sandbox(work: Work, images: list[list[Layer]], *, repo: str | None = None) -> Iterator[Sandbox]:
    """`images` has the layers to boot from, and then those of each source. Without any, this is the default image."""
    job, actor, wanted = work.job, work.actor, work.build
    job.builder_layers = [[layer.model_dump() for layer in layers] for layers in images]
    job.save(update_fields=["builder_layers"])

    options = CreateRequest(
        name=f"build-{job.name[:48].rstrip('-')}-{secrets.token_hex(3)}",
        disk_gib=MAX_DISK_GIB if images else None,
        ttl=min(MAX_JOB_SECONDS, actor.workspace.policy.max_ttl_seconds),
        idle_stop=IDLE_SECONDS,
        labels=job.labels,
        repo=repo,
        push=False,
        **{name: getattr(wanted, name) for name in SANDBOX_OPTIONS},
    )
    sandbox = build_sandbox(actor, options)
    sandbox.sharing.is_restricted, sandbox.disk.is_for_build, sandbox.disk.image_job = True, True, job
    if repo:
        sandbox.checkout.needs_clone = False
    with hiding_figures_from(actor):
        insert_sandbox(actor, sandbox, options, is_awaited=True)
    try:
        yield finish_start(sandbox)
    finally:
        # The next sandbox may need this one's place, within a limit or on a full host.
        converge_if_possible(_end(sandbox))


def run_process(
    work: Work, sandbox: Sandbox, argv: list[str], stdin: bytes, *, out: Receive, err: Receive
) -> bool:
    """Returns whether the program succeeded. `out` and `err` run in an event loop, so they cannot query."""
    invocation = Invocation(argv, cwd="/", stdin=True, foreground=True, uses_tools=True)
    stream = open_process(actor=work.actor, sandbox=sandbox, invocation=invocation, is_audited=False)
    stream.spec.window = LARGE_WINDOW

    async def converse() -> None:
        async with stream:
            await stream.channel.write(stdin)
            stream.end_input()
            async for frame in stream.frames():
                (err if frame.kind == Kind.STDERR else out)(frame.payload)

    wait_for(converse)
    if stream.command.state != "exited":
        reason = Sandbox.objects.get(id=sandbox.id).reason
        raise ApiError(
            "image_error", f"The build's sandbox stopped. {'' if reason == sandbox.reason else reason}"
        )
    return stream.command.exit_code == 0


def delete_sandboxes_of(job: ImageJob) -> None:
    own = Sandbox.objects.filter(disk__image_job=job, disk__is_for_build=True).exclude(
        state__in=GONE_OR_GOING
    )
    for sandbox in own:
        converge_soon(_end(sandbox).id)


def _end(sandbox: Sandbox) -> Sandbox:
    with locked(sandbox.id) as sandbox:
        if sandbox.wanted in KEPT:
            request_end(sandbox, State.DELETED, "Its part of the build is over.")
            audit(sandbox.workspace, "sandbox.delete", sandbox)
        return sandbox
