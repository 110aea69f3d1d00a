"""devcontainer.json and devcontainer-feature.json, as https://containers.dev specifies them."""

import re
from typing import Any, TypeVar

import json5
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from common.errors import describe_errors
from common.names import printable
from sandboxes.builds.trees import FileTree
from sandboxes.images.documents import has_unstorable_text, image_error

MAX_CHARACTERS = 200_000
USUAL_PATHS = (".devcontainer/devcontainer.json", ".devcontainer.json")

M = TypeVar("M", bound=BaseModel)
Scalar = str | bool | int | float
OneCommand = str | list[str]
Command = OneCommand | dict[str, OneCommand] | None
# A Feature's options, or only its version.
Options = dict[str, Scalar] | str | bool


class Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")


class Metadata(Document):
    """What an image's label, a Feature and devcontainer.json can each contribute."""

    id: str = ""
    container_env: dict[str, Scalar | None] = {}
    remote_env: dict[str, Scalar | None] = {}
    container_user: str | None = None
    remote_user: str | None = None
    forward_ports: list[int | str] = []
    entrypoint: str | None = None
    on_create_command: Command = None
    update_content_command: Command = None
    post_create_command: Command = None
    post_start_command: Command = None
    post_attach_command: Command = None


class Build(Document):
    dockerfile: str | None = None
    context: str | None = None
    args: dict[str, Scalar] = {}
    target: str | None = None


class Configuration(Metadata):
    image: str | None = None
    build: Build = Build()
    # These two are older spellings of `build`'s.
    docker_file: str | None = None
    context: str | None = None
    docker_compose_file: Any = None
    features: dict[str, Options] = {}
    override_feature_install_order: list[str] = []
    app_port: int | str | list[int | str] = []
    workspace_folder: str | None = None


class Option(Document):
    default: Scalar | None = None


class FeatureMetadata(Metadata):
    options: dict[str, Option] = {}
    depends_on: dict[str, Options] = {}
    installs_after: list[str] = []


def find_configuration(files: FileTree, wanted: str | None) -> tuple[str, str]:
    """Returns the file's path and its text."""
    others = sorted(
        path for path in files.entries if re.fullmatch(r"\.devcontainer/[^/]+/devcontainer\.json", path)
    )
    for path in [wanted] if wanted else [*USUAL_PATHS, *(others if len(others) == 1 else ())]:
        if (text := files.text(path)) is not None:
            return path, text
    if others and not wanted:
        listed = printable(", ".join(others[:10]))[:600]
        raise image_error(f"The repository has several dev containers. Give the file of one: {listed}.")
    raise image_error(f"The repository has no {printable(wanted or USUAL_PATHS[0])[:200]}.")


def load(text: str, name: str) -> Any:
    """Reads JSON that may have comments and trailing commas."""
    if len(text) > MAX_CHARACTERS:
        raise image_error(f"{name} has over {MAX_CHARACTERS:,} characters.")
    try:
        document = json5.loads(text)
    except (ValueError, RecursionError) as error:
        cause = re.sub(r"^<string>:(\d+)", r"Line \1:", printable(str(error)))[:200]
        raise image_error(f"{name} is not JSON. {cause}.") from None
    if has_unstorable_text(document):
        raise image_error(f"{name} has a NUL, or half of a surrogate pair.")
    return document


def validated(model: type[M], document: Any, name: str) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise image_error(f"{name} is not valid. {describe_errors(error.errors())[:500]}") from None


def as_text(value: Scalar | None) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
