"""`sandglass sandboxes`: creating, showing, starting, pausing, forking, stopping and deleting sandboxes."""

import sys
from typing import Annotated, Any

import typer

from sandglass.aio.client import AsyncClient
from sandglass.aio.options import PresetOptions
from sandglass.blocking.bridge import run
from sandglass.blocking.client import Client
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    confirm,
    describe_network,
    duration,
    from_now,
    print_fields,
    print_json,
    print_log,
    print_notice,
    print_result,
    print_table,
    progress,
    size,
)
from sandglass.cli.options import (
    Json,
    SandboxId,
    Yes,
    duration_option,
)
from sandglass.cli.sandbox_options import Wait, with_sandbox_options
from sandglass.schemas import SandboxFields, Size

app = typer.Typer()

_GONE = ("deleted", "expired")


@app.command()
@with_sandbox_options
def create(
    options: PresetOptions,
    name: Annotated[
        str | None, typer.Option(help="A name for the sandbox. The default is a generated name.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take the options that you do not give from this preset."),
    ] = None,
    json: Json = False,
) -> None:
    """Create a sandbox, and wait until it runs."""
    with progress("Creating the sandbox"):
        sandbox = Sandbox.create(name=name, preset=preset, on_log=print_log, **options)
    _report_state(sandbox, json=json)
    if sandbox.raw.get("devcontainer") and not json:
        _report_devcontainer(sandbox)


@app.command("list")
def list_sandboxes(
    all: Annotated[bool, typer.Option("--all", "-a", help="Include deleted and expired sandboxes.")] = False,
    state: Annotated[
        str | None, typer.Option(help="Only sandboxes in this state, like running or stopped.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Only sandboxes with this label. Can be repeated."),
    ] = None,
    person: Annotated[
        str | None, typer.Option(metavar="EMAIL", help="Only sandboxes that this person created.")
    ] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only sandboxes that you created.")] = False,
    sort: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Sort by name, state, size, creator, created, expires, cpu, memory or cost. A minus reverses it.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """List sandboxes, and the available sizes."""
    answer = run(_listing(all=all, state=state, label=label, person=person, mine=mine or None, sort=sort))
    if json:
        print_json(answer)
        return

    if answer["sandboxes"]:
        rows = [_row(SandboxFields(raw)) for raw in answer["sandboxes"]]
        print_table(
            ["name", "state", "size", ">cpu", ">memory", "creator", "expires", ">billed", ">cost", "labels"],
            rows,
        )
    else:
        print_notice("No sandboxes. `sandglass sandboxes create` makes one.")

    print()
    sizes = map(Size, answer["sizes"])
    size_rows = [
        (size.name, f"{size.multiplier}×", size.price_per_hour, size.reason or "yes") for size in sizes
    ]
    print_table(["size", ">multiplier", ">an hour", "available"], size_rows)


@app.command()
def show(id: SandboxId, json: Json = False) -> None:
    """Show a sandbox's state, settings and cost."""
    sandbox = Sandbox.get(id)
    if json:
        print_json(sandbox.raw)
        return

    print_fields(
        {
            "Name": sandbox.name,
            "Id": sandbox.id,
            "State": _state(sandbox),
            "Reason": sandbox.reason,
            "Saved memory": size(sandbox.saved_memory_bytes) if sandbox.saved_memory_bytes else None,
            "Note": sandbox.memory_note,
            "Size": sandbox.size if sandbox.multiplier is None else f"{sandbox.size} ({sandbox.multiplier}×)",
            "Running as": sandbox.running_size and f"{sandbox.running_size}, until its next start"
            if sandbox.restart_needed
            else None,
            "Disk": f"{sandbox.disk_gib} GiB",
            "From": sandbox.snapshot,
            "Fork of": sandbox.forked_from,
            "Image": sandbox.image and f"{sandbox.image} ({sandbox.image_digest})",
            "Runs as": sandbox.image and f"{sandbox.user}, in {sandbox.workdir}",
            "Docker": "yes" if sandbox.docker else None,
            "Dev container": sandbox.devcontainer and sandbox.devcontainer.state.replace("_", " "),
            "Drives": ", ".join(
                f"{m.path}={m.drive}{':snapshot' if m.read_only else ''}" for m in sandbox.mounts
            )
            or None,
            "Persistent": "yes" if sandbox.persistent else None,
            "Repository": sandbox.repo and f"{sandbox.repo}, on {sandbox.branch}",
            "Region": sandbox.region,
            "Isolation": sandbox.isolation,
            "Labels": _labels(sandbox),
            "Variables": ", ".join(sandbox.env) or None,
            "Secrets": ", ".join(sandbox.raw.get("secrets", [])) or None,
            "On start": sandbox.on_start,
            "On expiry": "save a snapshot" if sandbox.on_expiry == "snapshot" else None,
            f"Idle {sandbox.on_idle}": sandbox.idle_stop_seconds and duration(sandbox.idle_stop_seconds),
            "Network": describe_network(sandbox.network),
            "Creator": sandbox.creator,
            "Expires": None if sandbox.state in _GONE else from_now(sandbox.expires_at),
            "Billed for": duration(sandbox.billed_seconds),
            "Cost": sandbox.cost,
        }
    )


@app.command()
def start(id: SandboxId, wait: Wait = None, json: Json = False) -> None:
    """Start a stopped sandbox or resume a paused one, and wait until it runs."""
    sandbox = Sandbox.named(id)
    with progress(f"Starting {id}"):
        sandbox.start(wait_for_drives=wait)
    _report_state(sandbox, json=json)


@app.command()
def pause(id: SandboxId, json: Json = False) -> None:
    """Pause a sandbox. Its processes and its files are kept, and charged only as storage."""
    sandbox = Sandbox.named(id)
    with progress(f"Pausing {id}"):
        sandbox.pause()
    _report_state(sandbox, json=json)


@app.command()
def resume(id: SandboxId, json: Json = False) -> None:
    """Resume a paused sandbox, and wait until it runs."""
    sandbox = Sandbox.named(id)
    with progress(f"Resuming {id}"):
        sandbox.resume()
    _report_state(sandbox, json=json)


@app.command()
def fork(
    id: SandboxId,
    count: Annotated[int, typer.Option(metavar="N", help="How many forks to make, up to 100.")] = 1,
    name: Annotated[
        str | None, typer.Option(help="A name for the fork. Several get -1, -2 and so on after it.")
    ] = None,
    ttl: Annotated[
        str | None, duration_option("Delete each fork after this long. The default is the parent's lifetime.")
    ] = None,
    json: Json = False,
) -> None:
    """Copy a running or a paused sandbox, with its processes. Either all of the forks are made, or none."""
    with progress(f"Forking {id}"):
        forks = Sandbox.named(id).fork(count, name=name, ttl=ttl)
    if json:
        print_json({"sandboxes": [each.raw for each in forks]})
        return
    for each in forks:
        _report_state(each, json=False)


@app.command()
def stop(id: SandboxId, json: Json = False) -> None:
    """Stop a sandbox. Its processes end, and its files are kept."""
    sandbox = Sandbox.named(id)
    with progress(f"Stopping {id}"):
        sandbox.stop()
    _report_state(sandbox, json=json)


@app.command()
def delete(id: SandboxId, yes: Yes = False, json: Json = False) -> None:
    """Delete a sandbox and its files."""
    sandbox = Sandbox.get(id)
    confirm(f"Delete {sandbox.name}, with all of its files?", yes=yes)
    with progress(f"Deleting {sandbox.name}"):
        sandbox.delete()
    _report_state(sandbox, json=json)


@app.command()
def persist(
    id: SandboxId,
    ttl: Annotated[
        str | None,
        duration_option(
            "The new lifetime, like 7d, counted from the first start. The default and maximum is 30d."
        ),
    ] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Keep a sandbox for up to 30 days.

    Each started hour is then billed in full, and the disk is billed as storage while the sandbox is stopped.
    This cannot be undone.
    """
    sandbox = Sandbox.get(id)
    if not (yes or sandbox.persistent) and sys.stdin and sys.stdin.isatty():
        confirm(_persistence_question(sandbox), yes=False)
    sandbox.persist(ttl=ttl)
    print_result(
        sandbox, f"{sandbox.name} is persistent. It expires {from_now(sandbox.expires_at)}.", json=json
    )


def _persistence_question(sandbox: Sandbox) -> str:
    step = "started hour"
    if price := next((price for price in Client().prices().prices if price.size == sandbox.size), None):
        seconds = price.persistent_increment_seconds
        step = f"started {seconds / 60:g} minutes, at {price.price_per_hour * seconds / 3600:.5f} each"
    return (
        f"Make {sandbox.name} persistent? That cannot be undone. Each run, this one too, is then charged by the "
        f"{step}, and its disk is charged while it is stopped."
    )


async def _listing(**query: Any) -> dict[str, Any]:
    return await (await AsyncClient().connection()).pages("/sandboxes", "sandboxes", **query)


def _labels(sandbox: SandboxFields) -> str | None:
    return ", ".join(f"{name}={value}" for name, value in sandbox.labels.items()) or None


def _state(sandbox: SandboxFields) -> str:
    return f"unreachable, was {sandbox.state}" if sandbox.unreachable else sandbox.state


def _row(sandbox: SandboxFields) -> tuple[object, ...]:
    expires = None if sandbox.state in _GONE else from_now(sandbox.expires_at)
    cost = None if sandbox.cost is None else f"{sandbox.cost:.5f}"
    return (
        sandbox.name,
        _state(sandbox),
        sandbox.size,
        None if sandbox.cpu_cores is None else f"{sandbox.cpu_cores:.2f}",
        None if sandbox.memory_bytes is None else size(sandbox.memory_bytes),
        sandbox.creator,
        expires,
        duration(sandbox.billed_seconds),
        cost,
        _labels(sandbox),
    )


def _report_devcontainer(sandbox: Sandbox) -> None:
    assert sandbox.devcontainer
    for note in sandbox.devcontainer.notes:
        print_notice(f"Not honoured: {note}")
    if ports := ", ".join(map(str, sandbox.devcontainer.ports)):
        print_notice(f"`sandglass sandboxes forward {sandbox.name}` forwards its ports: {ports}.")
    if sandbox.devcontainer.state == "failed":
        print_notice(
            f"A command that sets it up failed. `sandglass sandboxes commands {sandbox.name}` lists it."
        )


def _report_state(sandbox: Sandbox, *, json: bool) -> None:
    if json:
        print_json(sandbox.raw)
    elif sandbox.state == "running":
        print(
            f"{sandbox.name} is running ({sandbox.size}, {sandbox.isolation}). "
            f"It expires {from_now(sandbox.expires_at)}."
        )
    else:
        cost = "" if sandbox.cost is None else f", and has cost {sandbox.cost:f}"
        print(
            f"{sandbox.name} is {sandbox.state}. It has been billed for {duration(sandbox.billed_seconds)}{cost}."
        )
        if sandbox.state in ("pausing", "stopping", "deleting"):
            print_notice(sandbox.reason)
    if sandbox.raw.get("memory_note") and not json:
        print_notice(sandbox.raw["memory_note"])
