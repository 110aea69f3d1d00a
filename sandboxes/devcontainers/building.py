"""Builds a dev container's image: its base or its Dockerfile, and then its Features."""

import posixpath
from typing import Any

from e2b_dockerfile_utils import ShellLex

from sandboxes.builds.execution import run_steps
from sandboxes.builds.instructions import StagePlan
from sandboxes.builds.repositories import open_checkout
from sandboxes.builds.stages import build_dockerfile, find_base, read_dockerfile
from sandboxes.builds.trees import FileTree
from sandboxes.devcontainers.documents import (
    USUAL_PATHS,
    Configuration,
    Metadata,
    as_text,
    find_configuration,
    load,
    validated,
)
from sandboxes.devcontainers.features import Features
from sandboxes.devcontainers.settings import Substitutions, settings_of, workdir_of
from sandboxes.images.documents import Content, image_error
from sandboxes.images.work import Work

_LABEL = "devcontainer.metadata"


def build_devcontainer(work: Work) -> tuple[Content, dict[str, Any]]:
    """Returns the image, and its `devcontainer` settings."""
    notes: list[str] = []
    substitutions = Substitutions(work.build.repo or "", notes)
    configuration, folder, files = _read_repository(work, substitutions)

    features = Features(work, files, folder)
    for reference, options in configuration.features.items():
        features.add(reference, options)
    ordered = features.in_order(configuration.override_feature_install_order)
    for feature in ordered:
        document = substitutions.applied_to(feature.metadata.model_dump(by_alias=True))
        feature.metadata = type(feature.metadata).model_validate(document | {"id": feature.name})

    base = _build_base(work, configuration, files, folder)
    parts = [*_from_label(base, substitutions), *(feature.metadata for feature in ordered), configuration]
    container_user = _last(parts, "container_user") or base.config.get("User") or "root"
    remote_user = _last(parts, "remote_user") or container_user

    plan = StagePlan(base, lambda _: files, given={}, declared={})
    for feature in ordered:
        plan.env |= _expanded(feature.metadata, plan.env)
        plan.steps.append(feature.step(plan.env, container_user=container_user, remote_user=remote_user))
    layers = run_steps(work, plan.layers, plan.steps)

    _set_variables(plan, [part for part in parts if not part.id or part is configuration], substitutions)
    workdir, expected_at = workdir_of(configuration, substitutions.repository_name)
    plan.config |= {"User": remote_user, "WorkingDir": workdir}
    if features.wants_docker:
        notes.append("features: The sandbox's own Docker takes the place of the Feature that installs one.")
    settings = settings_of(
        parts, configuration, expected_at=expected_at, has_docker=features.wants_docker, notes=notes
    )
    for note in settings["notes"]:
        work.log(f"Note: {note}")
    return plan.content(layers), settings


def _read_repository(work: Work, substitutions: Substitutions) -> tuple[Configuration, str, FileTree]:
    """Returns the configuration, its folder, and as much of the repository as it needs."""
    wanted = work.build.file and _inside("", work.build.file)
    with open_checkout(work) as read_files:
        files = read_files(".devcontainer", USUAL_PATHS[1], *([wanted] if wanted else []))
        path, text = find_configuration(files, wanted)
        work.log(f"Reading {path}.")
        configuration = validated(Configuration, substitutions.applied_to(load(text, path)), path)
        if configuration.docker_compose_file:
            raise image_error(
                f"{path} uses Docker Compose, which is not supported. Give it an image or a Dockerfile, and start the "
                "other services with `docker compose` in a sandbox that has Docker."
            )

        folder = posixpath.dirname(path)
        needed = [_inside(folder, each) for each in configuration.features if each.startswith(".")]
        if dockerfile := configuration.build.dockerfile or configuration.docker_file:
            dockerfile = _inside(folder, dockerfile)
            needed += [dockerfile, f"{dockerfile}.dockerignore", _context_of(configuration, folder)]
        return configuration, folder, read_files(*needed, large=True) if needed else files


def _build_base(work: Work, configuration: Configuration, files: FileTree, folder: str) -> Content:
    if dockerfile := configuration.build.dockerfile or configuration.docker_file:
        text, context = read_dockerfile(
            files, _context_of(configuration, folder), _inside(folder, dockerfile)
        )
        arguments = {
            name: as_text(value) for name, value in configuration.build.args.items()
        } | work.build.build_args
        return build_dockerfile(work, text, context, arguments=arguments, target=configuration.build.target)
    if not configuration.image:
        raise image_error("devcontainer.json names neither an image nor a Dockerfile.")
    return find_base(work, configuration.image)


def _context_of(configuration: Configuration, folder: str) -> str:
    return _inside(folder, configuration.build.context or configuration.context or ".")


def _inside(folder: str, path: str) -> str:
    """`${localWorkspaceFolder}` has become /workspace by now."""
    return (
        posixpath.normpath(posixpath.join("/workspace", folder, path)).removeprefix("/workspace").strip("/")
        or "."
    )


def _from_label(base: Content, substitutions: Substitutions) -> list[Metadata]:
    """A published dev container image says here which user it has, and what its Features run."""
    name = f"The image's label {_LABEL}"
    entries = substitutions.applied_to(load(base.config.get("Labels", {}).get(_LABEL, "[]"), name))
    return [validated(Metadata, each, name) for each in (entries if isinstance(entries, list) else [entries])]


def _last(parts: list[Metadata], name: str) -> str | None:
    return next(filter(None, (getattr(part, name) for part in reversed(parts))), None)


def _expanded(metadata: Metadata, env: dict[str, str]) -> dict[str, str]:
    """As in a Dockerfile's ENV, a value can refer to other variables, like `/opt/tool/bin:${PATH}`."""
    found: dict[str, str] = {}
    for name, value in metadata.container_env.items():
        lexer = ShellLex("\\", skip_process_quotes=True, env=env | found, skip_unset_env=False)
        try:
            found[name] = lexer.process_word(as_text(value))
        except ValueError:
            raise image_error(f"The containerEnv of {metadata.id} has a `${{` that is not valid.") from None
    return found


def _set_variables(plan: StagePlan, parts: list[Metadata], substitutions: Substitutions) -> None:
    """A null removes a variable."""
    for kind in ("container_env", "remote_env"):
        for part in parts:
            for name, value in substitutions.applied_to(getattr(part, kind), plan.env).items():
                if value is None:
                    plan.env.pop(name, None)
                else:
                    plan.env[name] = as_text(value)
