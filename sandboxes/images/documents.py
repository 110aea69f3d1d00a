"""The JSON documents of the OCI image specification, as far as Sandglass reads them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, Field, ValidationError

from common.errors import ApiError, describe_errors
from common.names import printable
from hypervisor.protocol.messages import MAX_LAYERS, Layer
from sandboxes.images.blobs import max_image_bytes, too_large
from sandboxes.registries.client import MAX_DOCUMENT_BYTES

MAX_VARIABLE_BYTES = 256 * 1024
MAX_INDEX_DEPTH = 4

M = TypeVar("M", bound=BaseModel)
Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]

_CONFIG_TYPES = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
# Every host has at least the second level of x86-64.
_VARIANTS = ("", "v1", "v2")


@dataclass
class Content:
    """What makes an image: its layers, and the `config` of its configuration."""

    layers: list[Layer] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    # Empty for an image that was built here, until it is stored.
    digest: str = ""


class Platform(BaseModel):
    os: str = ""
    architecture: str = ""
    variant: str | None = ""

    def __str__(self) -> str:
        return printable("/".join(filter(None, (self.os, self.architecture, self.variant))))[:40]

    @property
    def can_run(self) -> bool:
        return (self.os or "linux", self.architecture or "amd64") == ("linux", "amd64") and (
            self.variant or ""
        ) in _VARIANTS


class Descriptor(BaseModel):
    media_type: str = Field("", alias="mediaType")
    digest: Digest
    size: int = Field(ge=0)
    platform: Platform | None = None


class Manifest(BaseModel):
    """A manifest, or an index of them."""

    version: int = Field(2, alias="schemaVersion")
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None


class Settings(BaseModel):
    Env: list[str] | None = None
    User: str | None = Field(None, max_length=256)
    WorkingDir: str | None = Field(None, max_length=4096)
    Labels: dict[str, str] | None = None
    Shell: list[str] | None = None
    OnBuild: list[str] | None = None


class RootFileSystem(BaseModel):
    diff_ids: list[Digest] | None = None


class Configuration(Platform):
    config: Settings | None = None
    rootfs: RootFileSystem


class Resolved(NamedTuple):
    config: Descriptor
    layers: list[Descriptor]


def parse(model: type[M], document: bytes, what: str) -> M:
    try:
        return model.model_validate_json(document)
    except ValidationError as error:
        raise image_error(
            f"The image's {what} makes no sense. {describe_errors(error.errors())[:300]}"
        ) from None


def image_error(message: str) -> ApiError:
    return ApiError("image_error", message)


def resolve_manifest(document: bytes, fetch: Callable[[Descriptor], bytes]) -> Resolved:
    """Goes through any indexes to the manifest for this platform."""
    for _ in range(MAX_INDEX_DEPTH):
        manifest = parse(Manifest, document, "manifest")
        if manifest.manifests is not None:
            document = fetch(choose_platform(manifest.manifests))
        elif manifest.config:
            return Resolved(manifest.config, manifest.layers or [])
        else:
            raise image_error(
                "The image's manifest has a format from before 2016. Push it with a current tool."
            )
    raise image_error(f"The image's indexes are nested more than {MAX_INDEX_DEPTH} deep.")


def choose_platform(manifests: list[Descriptor]) -> Descriptor:
    fitting = {each.digest: each for each in manifests if each.platform is None or each.platform.can_run}
    if not fitting:
        found = dict.fromkeys(str(each.platform) for each in manifests if "unknown" not in str(each.platform))
        raise _wrong_platform(", ".join(list(found)[:8]) or "no platform")
    if len({each.platform and (each.platform.variant or "") for each in fitting.values()}) < len(fitting):
        raise image_error(f"There are {len(fitting)} images here, and Sandglass cannot tell which is meant.")
    return next(iter(fitting.values()))


def require_image(resolved: Resolved) -> None:
    if resolved.config.media_type not in ("", *_CONFIG_TYPES):
        raise image_error(
            f"That is not a container image, but {printable(resolved.config.media_type)[:100]}."
        )
    if resolved.config.size > MAX_DOCUMENT_BYTES:
        raise image_error(f"The image's configuration is over {MAX_DOCUMENT_BYTES // 2**20} MiB.")


def content_of(configuration: bytes, blobs: list[Descriptor], digest: str) -> Content:
    """Checks all that can be known of an image without its layers."""
    parsed = parse(Configuration, configuration, "configuration")
    if not parsed.can_run:
        raise _wrong_platform(str(parsed))
    if len(diff_ids := parsed.rootfs.diff_ids or []) != len(blobs):
        raise image_error(f"The image has {len(blobs)} layers, and its configuration lists {len(diff_ids)}.")
    if any(blob.media_type.endswith("+encrypted") for blob in blobs):
        raise image_error("The image's layers are encrypted.")

    layers = [
        Layer(digest=blob.digest, size=blob.size, diff_id=each)
        for blob, each in zip(blobs, diff_ids, strict=True)
    ]
    content = Content(layers, (parsed.config or Settings()).model_dump(exclude_none=True), digest)
    check_limits(content)
    return content


def check_limits(content: Content) -> None:
    if len(content.layers) > MAX_LAYERS:
        raise image_error(f"An image has at most {MAX_LAYERS} layers, and this has {len(content.layers):,}.")
    if sum(layer.size for layer in content.layers) > max_image_bytes():
        raise too_large("The image")

    variables = content.config.get("Env", ())
    if sum(map(len, variables)) > MAX_VARIABLE_BYTES or any(len(each) > 32 * 1024 for each in variables):
        raise image_error(
            f"An image's variables have at most {MAX_VARIABLE_BYTES // 1024} KiB, and each 32 KiB."
        )
    if not all(each.partition("=")[0] for each in variables) or has_unstorable_text(content.config):
        raise image_error("The image's settings have a NUL character, or a variable without a name.")


def has_unstorable_text(document: object) -> bool:
    """PostgreSQL stores neither a NUL nor half of a surrogate pair."""
    text = json.dumps(document, ensure_ascii=False).replace("\\\\", "")
    return "\\u0000" in text or text.encode(errors="replace").decode() != text


def _wrong_platform(found: str) -> ApiError:
    return image_error(
        f"The image is for {found}, and sandboxes run linux/amd64. Build or choose it for that platform."
    )
