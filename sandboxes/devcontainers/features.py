"""Fetches a dev container's Features, puts them in order, and turns each into a step of the build."""

import asyncio
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from common.errors import ApiError, quoted
from common.outbound import REGISTRIES
from sandboxes.builds.steps import Read, Step
from sandboxes.builds.trees import FileTree
from sandboxes.devcontainers.documents import FeatureMetadata, Options, as_text, load, validated
from sandboxes.images.blobs import Draft
from sandboxes.images.documents import image_error
from sandboxes.images.pulls import open_repository
from sandboxes.images.work import Work
from sandboxes.registries.access import require_allowed
from sandboxes.registries.client import MAX_REDIRECTS, SILENCE_SECONDS
from sandboxes.registries.references import parse_reference

MAX_FEATURES = 60
MAX_FEATURE_BYTES = 256 * 2**20

# The sandbox's own Docker takes the place of these.
_DOCKER = re.compile(r"(^|/)docker-(in-docker|outside-of-docker|from-docker)$")
# Names without a registry are from before Features were published.
_FIRST_FEATURES = "ghcr.io/devcontainers/features"
_FOLDER = "/tmp/dev-container-feature"
_INSTALL = f"""
home_of() {{
    while IFS=: read -r name _ uid _ _ home _; do
        if [ "$name" = "$1" ] || [ "$uid" = "$1" ]; then echo "$home" && return; fi
    done < /etc/passwd
}}
export _CONTAINER_USER_HOME="$(home_of "$_CONTAINER_USER")" _REMOTE_USER_HOME="$(home_of "$_REMOTE_USER")"
cd {_FOLDER} && chmod +x install.sh && ./install.sh
"""


@dataclass(eq=False)
class Feature:
    # Without a version, as `installsAfter` names it.
    name: str
    files: FileTree
    metadata: FeatureMetadata
    options: dict[str, str]
    needs: list["Feature"] = field(default_factory=list)

    def step(self, env: dict[str, str], *, container_user: str, remote_user: str) -> Step:
        users = {
            "_CONTAINER_USER": container_user.partition(":")[0],
            "_REMOTE_USER": remote_user.partition(":")[0],
        }
        action = {
            "kind": "run",
            "argv": ["/bin/sh", "-c", _INSTALL],
            "env": env | self.options | users,
            "cwd": "/",
            "user": "root",
            "mounts": [{"type": "bind", "target": _FOLDER, "source": 0, "path": ".", "is_writable": True}],
            "has_network": True,
        }
        return Step(f"The Feature {self.name}", "install.sh", action, [Read(self.files, ["."])])


class Features:
    def __init__(self, work: Work, files: FileTree, folder: str) -> None:
        """A local Feature's path begins at `folder` of `files`."""
        self._work, self._files, self._folder = work, files, folder
        self._found: dict[tuple[str, str], Feature] = {}
        self.wants_docker = False

    def add(self, reference: str, options: Options) -> Feature | None:
        name = name_of(reference := _in_full(reference))
        if options is False:
            return None
        if _DOCKER.search(name) and not reference.startswith("."):
            self.wants_docker = True
            return None

        given = {"version": options} if isinstance(options, str) else {} if options is True else options
        if (key := (reference, ascii(sorted(given.items())))) not in self._found:
            if len(self._found) >= MAX_FEATURES:
                raise image_error(
                    f"A dev container has at most {MAX_FEATURES} Features, with those that they need."
                )
            files, metadata = self._fetch(reference)
            values = {option: each.default for option, each in metadata.options.items()} | given
            variables = {_variable_for(option): as_text(value) for option, value in values.items()}
            self._found[key] = feature = Feature(name, files, metadata, variables)
            feature.needs = list(filter(None, (self.add(*each) for each in metadata.depends_on.items())))
        return self._found[key]

    def in_order(self, override: list[str]) -> list[Feature]:
        """Each round takes the Features whose dependencies are in place, or only the first that `override` lists."""
        first = [name_of(_in_full(each)) for each in override]
        waiting, ordered = list(self._found.values()), list[Feature]()
        while waiting:
            ready = [feature for feature in waiting if not _waits_for_any(feature, waiting)]
            if not ready:
                raise image_error(
                    f"These Features wait for each other: {', '.join(each.name for each in waiting[:8])}."
                )
            listed = next((name for name in first if name in (feature.name for feature in ready)), None)
            ordered += sorted(
                (each for each in ready if listed in (None, each.name)), key=lambda each: each.name
            )
            waiting = [feature for feature in waiting if feature not in ordered]
        return ordered

    def _fetch(self, reference: str) -> tuple[FileTree, FeatureMetadata]:
        what = f"The Feature {quoted(name_of(reference), 200)}"
        try:
            if reference.startswith("."):
                files = self._files.below(posixpath.join(self._folder, reference))
            else:
                self._work.announce(f"Fetching the Feature {name_of(reference)}.")
                download = _download if reference.startswith(("https://", "http://")) else _pull
                files = FileTree.read(self._work, download(self._work, reference), "Its archive")
        except ApiError as error:
            raise ApiError(error.code, f"{what}: {error.message}") from None

        if (text := files.text("devcontainer-feature.json")) is None or "install.sh" not in files.entries:
            raise image_error(f"{what} lacks devcontainer-feature.json or install.sh.")
        return files, validated(FeatureMetadata, load(text, what), what)


def name_of(reference: str) -> str:
    if reference.startswith((".", "https://", "http://")):
        return reference.partition("?")[0]
    return re.sub(r"(:[^/@]+)?(@.*)?$", "", reference)


def _in_full(reference: str) -> str:
    if reference.startswith((".", "https://", "http://")):
        return reference
    return reference.lower() if "/" in reference else f"{_FIRST_FEATURES}/{reference.lower()}"


def _waits_for_any(feature: Feature, waiting: list[Feature]) -> bool:
    after = {name_of(_in_full(each)) for each in feature.metadata.installs_after}
    return any(other in feature.needs or other.name in after for other in waiting if other is not feature)


def _variable_for(option: str) -> str:
    return re.sub(r"^[\d_]+", "_", re.sub(r"\W", "_", option, flags=re.ASCII)).upper() or "_"


def _pull(work: Work, reference: str) -> Path:
    with open_repository(work, parse_reference(reference)) as repository:
        _, resolved = repository.resolve()
        if "devcontainers" not in resolved.config.media_type or not resolved.layers:
            raise image_error("It is not a Feature.")
        if resolved.layers[0].size > MAX_FEATURE_BYTES:
            raise _too_large()
        return repository.download(resolved.layers[:1])[0]


def _download(work: Work, address: str) -> Path:
    async def fetch(url: str, draft: Draft) -> str | None:
        """Returns where the server redirects to, if it does."""
        async with (
            REGISTRIES.client(timeout_seconds=SILENCE_SECONDS) as client,
            client.stream("GET", url) as response,
        ):
            if response.next_request:
                return str(response.next_request.url)
            async for chunk in response.raise_for_status().aiter_raw():
                if draft.write(chunk) and draft.size > MAX_FEATURE_BYTES:
                    raise _too_large()
        return None

    draft = Draft(work.blobs.folder)
    for _ in range(MAX_REDIRECTS):
        if not (address := REGISTRIES.clean_url(address)).startswith("https://"):
            raise image_error("A Feature's address must be HTTPS.")
        require_allowed(work.job.workspace, httpx.URL(address).host)
        try:
            address = asyncio.run(fetch(address, draft)) or ""
        except httpx.HTTPError as error:
            raise image_error(f"It could not be downloaded ({type(error).__name__}).") from None
        if not address:
            draft.close()
            return draft.path
    raise image_error(f"Its address redirected more than {MAX_REDIRECTS} times.")


def _too_large() -> ApiError:
    return image_error(f"It is over {MAX_FEATURE_BYTES // 2**20} MiB.")
