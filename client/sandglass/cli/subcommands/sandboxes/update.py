"""`sandglass sandboxes`: changing a sandbox's settings and its lifetime."""

from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import from_now, print_result
from sandglass.cli.options import (
    Env,
    EnvFile,
    Json,
    Labels,
    SandboxId,
    Secrets,
    SizeName,
    duration_option,
    labels,
    mounts,
    variables,
)
from sandglass.cli.sandbox_options import Mounts, OnExpiry, OnIdle, OnStart

app = typer.Typer()


@app.command()
def update(
    id: SandboxId,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    size: SizeName = None,
    disk: Annotated[str | None, typer.Option(metavar="GIB", help="A larger disk, of up to 64 GiB.")] = None,
    label: Labels = None,
    remove_label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove a label. Can be repeated.")
    ] = None,
    env: Env = None,
    env_file: EnvFile = None,
    remove_env: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove a variable. Can be repeated.")
    ] = None,
    secret: Secrets = None,
    remove_secret: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Detach a workspace secret. Can be repeated.")
    ] = None,
    mount: Mounts = None,
    unmount: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Remove a drive's mount. Can be repeated.")
    ] = None,
    idle_stop: Annotated[
        str | None,
        duration_option("Stop or pause the sandbox after this long without use.", "DURATION|never"),
    ] = None,
    on_idle: OnIdle = None,
    on_start: OnStart = None,
    on_expiry: OnExpiry = None,
    json: Json = False,
) -> None:
    """Change a sandbox.

    Its size, disk and drives change at its next start, and the rest at once. Usage so far keeps the labels and the
    price that it had. `--on-start ''` removes that command.
    """
    sandbox = Sandbox.named(id)
    sandbox.update(
        name=name,
        size=size,
        disk_gib=disk,
        labels=dict.fromkeys(remove_label or []) | labels(label),
        env=dict.fromkeys(remove_env or []) | variables(env, env_file),
        mounts=dict.fromkeys(unmount or []) | mounts(mount),
        secrets=dict.fromkeys(remove_secret or [], False) | dict.fromkeys(secret or [], True) or None,
        idle_stop=idle_stop,
        on_idle=on_idle,
        on_start=on_start,
        on_expiry=on_expiry,
    )
    later = (
        " Its size, disk and drives change once it is stopped and started." if sandbox.restart_needed else ""
    )
    print_result(sandbox, f"Saved the settings of {sandbox.name}.{later}", json=json)


@app.command()
def extend(
    id: SandboxId, by: Annotated[str, duration_option("How much later, like 2h.")], json: Json = False
) -> None:
    """Move a sandbox's expiry later, up to the workspace's longest lifetime."""
    sandbox = Sandbox.named(id)
    sandbox.extend(by)
    print_result(sandbox, f"{sandbox.name} now expires {from_now(sandbox.expires_at)}.", json=json)
