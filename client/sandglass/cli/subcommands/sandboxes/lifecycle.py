"""`sandglass sandboxes`: the lifecycle."""

import sys
from typing import Annotated, Any

import typer

from sandglass.aio.client import AsyncClient
from sandglass.blocking.bridge import run
from sandglass.blocking.client import Client
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    conclude,
    confirm,
    duration,
    from_now,
    print_facts,
    print_json,
    print_table,
    progress,
    remark,
)
from sandglass.cli.options import (
    Allow,
    Env,
    FromSnapshot,
    Json,
    Labels,
    Network,
    Only,
    SandboxId,
    SizeName,
    Yes,
    duration_option,
    labels,
    mounts,
    variables,
)
from sandglass.schemas import SandboxFields, Size

app = typer.Typer()

StartOnConnect = Annotated[
    bool, typer.Option("--start-on-connect", help="Start it whenever someone uses it.")
]

Wait = Annotated[str | None, duration_option("10m", "Queue this long for a drive that is held.")]

_GONE = ("deleted", "expired")


@app.command()
def create(
    name: Annotated[str | None, typer.Option(help="Made up if left out.")] = None,
    size: SizeName = None,
    disk: Annotated[str | None, typer.Option(metavar="GIB", help="From 5 to 64. The default is 20.")] = None,
    ttl: Annotated[
        str | None, duration_option("30m", "Until it is deleted. At most 8h, the default.")
    ] = None,
    idle_stop: Annotated[str | None, duration_option("15m", "Stop it after this long without use.")] = None,
    only: Only = None,
    start_on_connect: StartOnConnect = False,
    env: Env = None,
    label: Labels = None,
    network: Network = None,
    allow: Allow = None,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="PATH=DRIVE[:snapshot]", help="Up to four.")
    ] = None,
    wait: Wait = None,
    snapshot: FromSnapshot = None,
    repo: Annotated[str | None, typer.Option(metavar="URL", help="Clone it into /workspace.")] = None,
    branch: Annotated[
        str | None, typer.Option(help="The one that it may push to. It is made if it is new.")
    ] = None,
    persistent: Annotated[
        bool,
        typer.Option("--persistent", help="Keep it up to 30d, billed by the started hour and as storage."),
    ] = False,
    region: Annotated[str | None, typer.Option(help="The default is that of its drives, or any.")] = None,
    isolation: Annotated[
        str | None, typer.Option(metavar="microvm|gvisor", help="The default is either.")
    ] = None,
    json: Json = False,
) -> None:
    """Create a sandbox, and wait until it runs."""
    with progress("Creating the sandbox"):
        sandbox = Sandbox.create(
            name=name,
            size=size,
            disk_gib=disk,
            ttl=ttl,
            idle_stop=idle_stop,
            env=variables(env),
            labels=labels(label),
            only=only,
            start_on_connect=start_on_connect,
            network=network,
            allow=allow,
            mounts=mounts(mount),
            wait_for_drives=wait,
            snapshot=snapshot,
            persistent=persistent,
            region=region,
            isolation=isolation,
            repo=repo,
            branch=branch,
        )
    _report_state(sandbox, json=json)


@app.command("list")
def list_sandboxes(
    all: Annotated[bool, typer.Option("--all", "-a", help="Include deleted and expired ones.")] = False,
    state: Annotated[str | None, typer.Option(help="Only those in this state.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Only those with this label.")
    ] = None,
    json: Json = False,
) -> None:
    """List sandboxes, and the sizes on offer."""
    answer = run(_listing(all=all, state=state, label=label))
    if json:
        print_json(answer)
        return

    if answer["sandboxes"]:
        rows = [_row(SandboxFields(raw)) for raw in answer["sandboxes"]]
        print_table(["name", "state", "size", "creator", "expires", ">billed", ">cost"], rows)
    else:
        remark("No sandboxes. `sandglass sandboxes create` makes one.")

    print()
    sizes = map(Size, answer["sizes"])
    offers = [(size.name, f"{size.multiplier}×", size.price_per_hour, size.reason or "yes") for size in sizes]
    print_table(["size", ">multiplier", ">an hour", "on offer"], offers)


@app.command()
def show(id: SandboxId, json: Json = False) -> None:
    """Show one sandbox."""
    sandbox = Sandbox.get(id)
    if json:
        print_json(sandbox.raw)
        return

    print_facts(
        {
            "Name": sandbox.name,
            "Id": sandbox.id,
            "State": _state(sandbox),
            "Reason": sandbox.reason,
            "Size": f"{sandbox.size} ({sandbox.multiplier}×)",
            "Disk": f"{sandbox.disk_gib} GiB",
            "From": sandbox.snapshot,
            "Drives": ", ".join(
                f"{m.path}={m.drive}{':snapshot' if m.read_only else ''}" for m in sandbox.mounts
            )
            or None,
            "Persistent": "yes" if sandbox.persistent else None,
            "Repository": sandbox.repo and f"{sandbox.repo}, on {sandbox.branch}",
            "Region": sandbox.region,
            "Isolation": sandbox.isolation,
            "Labels": ", ".join(f"{name}={value}" for name, value in sandbox.labels.items()) or None,
            "Network": _network(sandbox),
            "Creator": sandbox.creator,
            "Expires": None if sandbox.state in _GONE else from_now(sandbox.expires_at),
            "Billed for": duration(sandbox.billed_seconds),
            "Cost": sandbox.cost,
        }
    )


@app.command()
def start(id: SandboxId, wait: Wait = None, json: Json = False) -> None:
    """Start a stopped sandbox, and wait until it runs."""
    sandbox = Sandbox.named(id)
    with progress(f"Starting {id}"):
        sandbox.start(wait_for_drives=wait)
    _report_state(sandbox, json=json)


@app.command()
def stop(id: SandboxId, json: Json = False) -> None:
    """Stop a sandbox. It keeps its files."""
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
        str | None, duration_option("7d", "From its first start. At most 30d, the default.")
    ] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Keep a sandbox for up to 30 days.

    It is then billed by the started hour, and as storage while stopped.
    """
    sandbox = Sandbox.get(id)
    if not (yes or sandbox.persistent) and sys.stdin and sys.stdin.isatty():
        confirm(_persistence_question(sandbox), yes=False)
    sandbox.persist(ttl=ttl)
    conclude(sandbox, f"{sandbox.name} is persistent. It expires {from_now(sandbox.expires_at)}.", json=json)


@app.command()
def network(
    id: SandboxId,
    mode: Annotated[
        str | None, typer.Argument(metavar="[open|none|default]", help="Leave out to only look.")
    ] = None,
    allow: Allow = None,
    json: Json = False,
) -> None:
    """Show or change a sandbox's network policy. It also lists what that has refused."""
    sandbox = Sandbox.get(id)
    if mode or allow:
        sandbox.set_network(mode, allow=allow or [])

    refusals = sandbox.refusals()
    if json:
        print_json({"network": sandbox.network, "refusals": [refusal.raw for refusal in refusals]})
        return

    print(f"The network of {sandbox.name} is {_network(sandbox)}.")
    if refusals:
        rows = [(each.destination, each.reason, each.count, from_now(each.at)) for each in refusals]
        print_table(["refused", "why", ">attempts", "last"], rows)


def _persistence_question(sandbox: Sandbox) -> str:
    step = "started hour"
    if price := next((price for price in Client().prices().prices if price.size == sandbox.size), None):
        seconds = price.persistent_increment_seconds
        step = f"started {seconds / 60:g} minutes, at {price.price_per_hour * seconds / 3600:.5f} each"
    return (
        f"Make {sandbox.name} persistent? That cannot be undone. Each run, this one too, is then charged by the "
        f"{step}, and its disk is charged while it is stopped."
    )


def _network(sandbox: Sandbox) -> str:
    return (
        f"only {', '.join(sandbox.network['allow'])}" if sandbox.network["allow"] else sandbox.network["mode"]
    )


async def _listing(**query: Any) -> dict[str, Any]:
    return await (await AsyncClient().connection()).pages("/sandboxes", "sandboxes", **query)


def _state(sandbox: SandboxFields) -> str:
    return f"unreachable, was {sandbox.state}" if sandbox.unreachable else sandbox.state


def _row(sandbox: SandboxFields) -> tuple[object, ...]:
    expires = None if sandbox.state in _GONE else from_now(sandbox.expires_at)
    cost = None if sandbox.cost is None else f"{sandbox.cost:.5f}"
    return (
        sandbox.name,
        _state(sandbox),
        sandbox.size,
        sandbox.creator,
        expires,
        duration(sandbox.billed_seconds),
        cost,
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
        if sandbox.state in ("stopping", "deleting"):
            remark(sandbox.reason)
