"""Builds the stages of a Dockerfile that its target needs, each once."""

from collections.abc import Mapping

from e2b_dockerfile_utils import PatternMatcher

from common.errors import quoted
from common.names import is_name, printable
from hypervisor.protocol.messages import Layer
from sandboxes.builds.dockerfile import (
    Dockerfile,
    InstructionError,
    Stage,
    parse_dockerfile,
    parse_instructions,
)
from sandboxes.builds.execution import run_steps
from sandboxes.builds.instructions import StagePlan, declare
from sandboxes.builds.trees import FileTree
from sandboxes.images.access import trust_scope, usable_images
from sandboxes.images.documents import Content, check_limits, image_error
from sandboxes.images.pulls import pull_image
from sandboxes.images.work import Work
from sandboxes.registries.references import parse_reference

DOCKERFILE_NAMES = ("Dockerfile", "Containerfile", "dockerfile")

_PLATFORM = {"PLATFORM": "linux/amd64", "OS": "linux", "ARCH": "amd64", "VARIANT": ""}
_PLATFORM_ARGUMENTS = {
    kind + name: value for kind in ("BUILD", "TARGET") for name, value in _PLATFORM.items()
}


def build_dockerfile(
    work: Work, text: str, context: FileTree, *, arguments: Mapping[str, str], target: str | None
) -> Content:
    return _Build(work, parse_dockerfile(text), context, arguments).build_target(target)


def read_dockerfile(files: FileTree, folder: str, file: str | None) -> tuple[str, FileTree]:
    """Returns the Dockerfile, and the context in `folder` without what is ignored. Both paths begin at `files`."""
    for path in [file] if file else [f"{folder}/{name}" for name in DOCKERFILE_NAMES]:
        if (text := files.text(path)) is not None:
            context, own_rules = files.below(folder), files.text(f"{path}.dockerignore")
            return text, without_ignored(
                context, context.text(".dockerignore") if own_rules is None else own_rules
            )
    raise image_error(f"There is no {quoted(file or 'Dockerfile')}. Give the Dockerfile's path.")


def find_base(work: Work, name: str) -> Content:
    """As Docker prefers a local image, a plain name is first that of one of the workspace's."""
    if name == "scratch":
        return Content()
    if not (is_name(name) and (image := usable_images(work.actor).filter(name=name).first())):
        return pull_image(work, parse_reference(name))
    if image.trust_scope not in ("", trust_scope(work.actor)):
        message = f"{name} could be Docker Hub's image, or the one that {image.creator_email} made in this workspace."
        raise image_error(f"{message} Write {name}:latest for the first.")

    work.log(f"{name} is this workspace's image, with the digest {image.digest}.")
    if work.blobs.pin(layer["digest"] for layer in image.layers):
        raise image_error(f"The image {name} has just been deleted.")
    return Content(image.spec.layers, image.config)


def without_ignored(context: FileTree, rules: str | None) -> FileTree:
    try:
        return context.without(PatternMatcher(rules.splitlines()).matches) if rules else context
    except ValueError as error:
        raise image_error(f".dockerignore: {printable(str(error))[:300]}.") from None


class _Build:
    def __init__(
        self, work: Work, dockerfile: Dockerfile, context: FileTree, given: Mapping[str, str]
    ) -> None:
        self._work, self._stages, self._context, self._given = work, dockerfile.stages, context, given
        self._declared = _PLATFORM_ARGUMENTS.copy()
        for instruction in dockerfile.preamble:
            with instruction.located():
                declare(instruction, self._declared, given, {}, given)
        # None marks a stage that is being built.
        self._built: dict[int, Content | None] = {}
        self._images: dict[str, Content] = {}

    def build_target(self, target: str | None) -> Content:
        names = [stage.name for stage in self._stages]
        if target and target.lower() not in names:
            raise image_error(
                f"There is no stage {quoted(target)}. It has {', '.join(filter(None, names)) or 'no named one'}."
            )
        return self._build(names.index(target.lower()) if target else len(names) - 1)

    def _build(self, number: int) -> Content:
        if number not in self._built:
            self._built[number] = None
            self._built[number] = self._build_stage(self._stages[number], number)
        if not (content := self._built[number]):
            raise InstructionError("The stages depend on each other in a circle.")
        return content

    def _build_stage(self, stage: Stage, number: int) -> Content:
        with (start := stage.start).located():
            if (platform := start.flag("platform", self._declared)) not in (
                "",
                "linux/amd64",
                "amd64",
                "linux/x86_64",
            ):
                raise InstructionError(
                    f"The platform {quoted(platform)} is not supported. Sandboxes run linux/amd64."
                )
            base = self._find(start.expand(start.parsed.args[0], self._declared), among=self._stages[:number])

        plan = StagePlan(base, self._find_source, given=self._given, declared=self._declared)
        triggers = parse_instructions(
            "\n".join(plan.config.pop("OnBuild", ())), place=f"ONBUILD of {start.place.lower()}"
        )
        for instruction in (*triggers, *stage.instructions):
            with instruction.located():
                plan.apply(instruction)
                check_limits(plan.content([]))
        return plan.content(run_steps(self._work, plan.layers, plan.steps))

    def _find_source(self, name: str) -> FileTree | list[Layer]:
        if not name:
            return self._context
        if name.isdecimal() and len(name) < 4:
            if int(name) >= len(self._stages):
                raise InstructionError(f"There is no stage {name}.")
            return self._build(int(name)).layers
        return self._find(name, among=self._stages).layers

    def _find(self, name: str, *, among: list[Stage]) -> Content:
        if not name:
            raise InstructionError("The image's name is empty. Is an ARG missing before the first FROM?")
        for number, stage in enumerate(among):
            if stage.name == name.lower():
                return self._build(number)
        if name not in self._images:
            self._images[name] = find_base(self._work, name)
        return self._images[name]
