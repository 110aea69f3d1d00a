"""The options of a new sandbox, which `sandboxes create` and `presets create` share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sandglass.aio.options import PresetOptions
from sandglass.cli.options import (
    Allow,
    Docker,
    Env,
    EnvFile,
    FromSnapshot,
    ImageName,
    Labels,
    Network,
    Only,
    Secrets,
    SizeName,
    duration_option,
    labels,
    mounts,
    variables,
)

StartOnConnect = Annotated[
    bool,
    typer.Option(
        "--start-on-connect", help="Let a command, terminal or upload start the sandbox when it is stopped."
    ),
]

Wait = Annotated[
    str | None, duration_option("Wait this long, like 10m, for a drive that another sandbox is using.")
]

Mounts = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH=DRIVE[:snapshot]",
        help="Mount a drive at a path. `:snapshot` mounts a read-only copy. Can be given four times.",
    ),
]
OnStart = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run this shell line in the background at each start.")
]
OnIdle = Annotated[
    str | None,
    typer.Option(
        metavar="stop|pause",
        help="What becomes of an idle sandbox. A pause keeps its processes, and by default comes after 15m.",
    ),
]
OnExpiry = Annotated[
    str | None,
    typer.Option(
        metavar="delete|snapshot", help="With `snapshot`, the disk is saved before the sandbox is deleted."
    ),
]


def with_sandbox_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the options of `_read` in place of the command's first parameter, which gets their result."""
    shared, (_, *own) = inspect.signature(_read).parameters, inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(_read(**{name: values.pop(name) for name in shared}), **values)

    parameters = [*own[:-1], *shared.values(), own[-1]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _read(
    size: SizeName = None,
    disk: Annotated[
        str | None,
        typer.Option(metavar="GIB", help="The disk's size in GiB, from 5 to 64. The default is 20."),
    ] = None,
    ttl: Annotated[
        str | None,
        duration_option("Delete the sandbox after this long, like 30m, or at this time. The default is 8h."),
    ] = None,
    idle_stop: Annotated[
        str | None, duration_option("Stop or pause the sandbox after this long without use, like 15m.")
    ] = None,
    on_idle: OnIdle = None,
    only: Only = None,
    start_on_connect: StartOnConnect = False,
    env: Env = None,
    env_file: EnvFile = None,
    secret: Secrets = None,
    label: Labels = None,
    network: Network = None,
    allow: Allow = None,
    mount: Mounts = None,
    wait: Wait = None,
    snapshot: FromSnapshot = None,
    image: ImageName = None,
    devcontainer: Annotated[
        bool, typer.Option("--devcontainer", help="Build the image from the repository's devcontainer.json.")
    ] = False,
    devcontainer_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="That file's path, if the repository has several.")
    ] = None,
    docker: Docker = False,
    repo: Annotated[
        str | None, typer.Option(metavar="URL", help="Clone this git repository into /workspace.")
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(help="The only branch that the sandbox can push to. A new branch is created if needed."),
    ] = None,
    persistent: Annotated[
        bool,
        typer.Option(
            "--persistent",
            help="Keep the sandbox for up to 30 days. Each started hour is billed, and so is its disk while stopped.",
        ),
    ] = False,
    region: Annotated[
        str | None,
        typer.Option(help="The region to run in. The default is the region of its drives, or any region."),
    ] = None,
    isolation: Annotated[
        str | None,
        typer.Option(
            metavar="microvm|gvisor",
            help="How the sandbox is isolated from its host. By default, any host will do.",
        ),
    ] = None,
    on_start: OnStart = None,
    on_expiry: OnExpiry = None,
) -> PresetOptions:
    return PresetOptions(
        size=size,
        disk_gib=disk,
        ttl=ttl,
        idle_stop=idle_stop,
        on_idle=on_idle,
        env=variables(env, env_file),
        secrets=secret,
        labels=labels(label),
        only=only,
        start_on_connect=start_on_connect,
        network=network,
        allow=allow,
        mounts=mounts(mount),
        wait_for_drives=wait,
        snapshot=snapshot,
        image=image,
        devcontainer=devcontainer or bool(devcontainer_file),
        devcontainer_file=devcontainer_file,
        docker=docker,
        persistent=persistent,
        region=region,
        isolation=isolation,
        repo=repo,
        branch=branch,
        on_start=on_start,
        on_expiry=on_expiry,
    )
