"""Turns steps into layers: from the cache as far as it goes, and then in sandboxes."""

import hashlib
import json
from collections import deque
from typing import Any

import zstandard
from django.utils import timezone

from common.names import printable
from hypervisor.agent.layout import AGENT, LAYER_CHUNK_HEADER, PYTHON
from hypervisor.protocol.messages import MAX_LAYERS, MAX_MOUNTS, ImageSpec, Layer
from sandboxes.builds.sandboxes import job_sandbox, run_process
from sandboxes.builds.steps import Step
from sandboxes.builds.trees import CONTEXT_FOLDER, FileTree
from sandboxes.images import delivery, job_logs
from sandboxes.images.access import trust_scope
from sandboxes.images.blobs import Draft, blobs_locked, max_image_bytes, too_large
from sandboxes.images.documents import image_error
from sandboxes.images.models import CachedStep
from sandboxes.images.work import Work

BUILDER = [
    PYTHON,
    "-IBS",
    "-Xutf8",
    "-c",
    f"import sys; sys.path.append({AGENT!r}); import agent.build as b; b.main()",
]


def run_steps(work: Work, layers: list[Layer], steps: list[Step]) -> list[Layer]:
    """Returns `layers` with those of the steps."""
    waiting = deque(steps)
    while waiting:
        if (cached := _find_cached(work, waiting[0], layers)) is not None:
            work.log(f"{_heading(waiting.popleft())} (cached)")
            layers = cached
        else:
            layers = _run_in_sandbox(work, layers, _take_batch(waiting))
    return layers


def _heading(step: Step) -> str:
    return f"=> {step.place}: {printable(step.title)[:300]}"


def _find_cached(work: Work, step: Step, layers: list[Layer]) -> list[Layer] | None:
    if not (step.is_cacheable and work.build.cache):
        return None
    scopes = ("", trust_scope(work.actor))
    found = CachedStep.objects.filter(
        workspace=work.job.workspace, key=step.key_after(layers), trust_scope__in=scopes
    )
    with blobs_locked(work.job.workspace_id):
        cached = found.order_by("trust_scope").last()
        if not cached or work.blobs.pin(layer["digest"] for layer in cached.layers):
            return None
        found.update(used_at=timezone.now())
    return [Layer(**layer) for layer in cached.layers]


def _take_batch(waiting: deque[Step]) -> list[Step]:
    """Takes the steps that one sandbox can run. A download ends them, as the cache may serve the rest."""
    batch: list[Step] = []
    while waiting and len(_sources_of([*batch, waiting[0]])) <= MAX_MOUNTS:
        batch.append(waiting.popleft())
        if not batch[-1].is_cacheable:
            break
    if not batch:
        raise image_error(f"{waiting[0].place}: One instruction can read from at most {MAX_MOUNTS} places.")
    return batch


def _sources_of(steps: list[Step]) -> list[FileTree | list[Layer]]:
    sources: list[FileTree | list[Layer]] = []
    for read in (read for step in steps for read in step.reads):
        if read.source not in sources:
            sources.append(read.source)
    return sources


def _run_in_sandbox(work: Work, layers: list[Layer], steps: list[Step]) -> list[Layer]:
    sources = _sources_of(steps)
    images = [layers, *(each.layers() if isinstance(each, FileTree) else each for each in sources)]
    plan = json.dumps([_for_guest(step, sources) for step in steps]).encode()
    output = _Output(work)
    work.announce(f"Starting a sandbox for {len(steps)} step{'s' * (len(steps) > 1)}.")
    try:
        with job_sandbox(work, images) as sandbox:
            delivery.note_built_on(sandbox.host, ImageSpec(workspace_id=sandbox.workspace_id, layers=layers))
            work.announce(f"The steps run in {sandbox}, of the size {sandbox.size}.")
            run_process(work, sandbox, BUILDER, plan, out=output.on_layer_data, err=output.on_message)
    finally:
        # What has succeeded is cached, so that a build that is mended goes on from there.
        for step, made in zip(steps, output.finished, strict=False):
            if any(isinstance(read.source, FileTree) for read in step.reads):
                work.job.rebuild_layers = [layer.model_dump() for layer in layers]
            layers = _keep(work, step, layers, made)
        work.job.save(update_fields=["rebuild_layers"])
    if len(output.finished) < len(steps):
        failed = steps[len(output.finished)]
        raise image_error(f"{failed.place}: {printable(failed.title)[:120]} failed. {output.last_line}")
    return layers


def _for_guest(step: Step, sources: list[FileTree | list[Layer]]) -> dict[str, Any]:
    def placed(part: dict[str, Any]) -> dict[str, Any]:
        if part.get("source") is None:
            return part
        source = step.reads[part["source"]].source
        return part | {
            "source": f"{sources.index(source)}/{CONTEXT_FOLDER if isinstance(source, FileTree) else ''}"
        }

    return placed(step.action) | {
        "heading": _heading(step),
        "mounts": list(map(placed, step.action.get("mounts", ()))),
    }


def _keep(work: Work, step: Step, before: list[Layer], made: "_NewLayer") -> list[Layer]:
    layers = before
    if layer := made.layer:
        if len(layers := [*before, layer]) > MAX_LAYERS:
            raise image_error(f"{step.place}: An image has at most {MAX_LAYERS} layers. Join some steps.")
        work.blobs.add(made.draft.path, layer.digest)
    if step.is_cacheable:
        CachedStep.objects.update_or_create(
            workspace=work.job.workspace,
            key=step.key_after(before),
            trust_scope=trust_scope(work.actor),
            defaults={"layers": [each.model_dump() for each in layers], "used_at": timezone.now()},
        )
    return layers


class _NewLayer:
    def __init__(self, work: Work) -> None:
        self.draft = Draft(work.blobs.folder)
        self.layer: Layer | None = None
        self._compressor, self._hasher = zstandard.ZstdCompressor().compressobj(), hashlib.sha256()
        self._is_empty = True

    def add(self, data: bytes) -> None:
        self._is_empty = False
        self._hasher.update(data)
        self.draft.write(self._compressor.compress(data))

    def finish(self) -> None:
        self.draft.write(self._compressor.flush())
        digest = self.draft.close()
        if not self._is_empty:
            self.layer = Layer(
                digest=digest, diff_id=f"sha256:{self._hasher.hexdigest()}", size=self.draft.size
            )


class _Output:
    """Splits the builder's output into layers. A step can forge it, so its host checks it like any other layer."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self.finished: list[_NewLayer] = []
        self._current = _NewLayer(work)
        self._header, self._left, self._total = b"", 0, 0
        self._tail = b""

    @property
    def last_line(self) -> str:
        return printable(self._tail.decode(errors="replace").strip().rpartition("\n")[2])

    def on_message(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-500:]
        job_logs.append(self._work.job.id, data)

    def on_layer_data(self, data: bytes) -> None:
        if (total := self._total + len(data)) > max_image_bytes() or len(self.finished) > MAX_LAYERS:
            raise too_large("What the steps have written")
        self._total = total
        while data:
            count = self._left or LAYER_CHUNK_HEADER - len(self._header)
            part, data = data[:count], data[count:]
            if self._left:
                self._left -= len(part)
                self._current.add(part)
            else:
                self._on_header(self._header + part)

    def _on_header(self, header: bytes) -> None:
        self._header = header
        if len(header) == LAYER_CHUNK_HEADER:
            self._header, self._left = b"", int.from_bytes(header)
            if not self._left:
                self._current.finish()
                self.finished.append(self._current)
                self._current = _NewLayer(self._work)
