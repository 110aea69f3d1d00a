"""`sandglass sandboxes ports`, `expose` and `unexpose`: URLs for the servers in a sandbox."""

from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import from_now, print_json, print_notice, print_result, print_table
from sandglass.cli.options import Json, SandboxId, duration_option
from sandglass.schemas import Port, Preview

app = typer.Typer()

PortNumber = Annotated[int, typer.Argument(metavar="PORT", help="A port in the sandbox.")]


@app.command()
def ports(id: SandboxId, json: Json = False) -> None:
    """List the ports on which something listens, and their previews."""
    found = Sandbox.named(id).ports()
    if json:
        print_json({"ports": [each.raw for each in found]})
        return
    if not any(each.listening for each in found):
        state = Sandbox.get(id).state
        print_notice(f"Nothing listens in {id}." if state == "running" else f"The sandbox {id} is {state}.")
    if not found:
        return

    rows = [
        (
            each.port,
            each.program or ("yes" if each.listening else "no"),
            each.url or "-",
            _open_to(each) or "-",
        )
        for each in found
    ]
    print_table([">port", "listening", "url", "open to"], rows)
    if links := [
        (p.port, link.id, link.creator, from_now(link.expires_at)) for p in found for link in p.links
    ]:
        print()
        print_table([">port", "share link", "by", "expires"], links)


@app.command()
def expose(
    id: SandboxId,
    port: PortNumber,
    public: Annotated[
        bool | None,
        typer.Option("--public/--private", help="Let anyone open it, or end that.", show_default=False),
    ] = None,
    expires: Annotated[
        str | None,
        duration_option(
            "Make a share link that lasts this long, like 1h. With --public, end that after this long, or never."
        ),
    ] = None,
    keep_host: Annotated[
        bool | None,
        typer.Option(
            help="Whether the server gets the preview's own host name. By default it gets localhost."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Give a port a URL, and print it.

    The URL is private to those who may use the sandbox, unless an owner or admin shares it.
    """
    preview = Sandbox.named(id).expose(port, public=public, expires=expires, keep_host=keep_host)
    print_result(preview, preview.url, json=json)
    if json:
        return
    if expires and not public:
        ends = from_now(preview.links[-1].expires_at)
        print_notice(
            f"Anyone with this link can open the preview. The link expires {ends}, and is not shown again."
        )
        if preview.public:
            print_notice("The preview is public, so it stays open after that. `--private` ends this.")
    else:
        print_notice(f"It is open to {_open_to(preview)}.")


@app.command()
def unexpose(
    id: SandboxId,
    port: PortNumber,
    link: Annotated[
        str | None, typer.Option(metavar="ID", help="Revoke only this share link. `ports` lists the ids.")
    ] = None,
    json: Json = False,
) -> None:
    """Remove a port's URL, with its share links. Open connections are closed."""
    sandbox = Sandbox.named(id)
    if link is None:
        print_result(sandbox.unexpose(port), f"Port {port} of {id} is no longer exposed.", json=json)
    else:
        print_result(sandbox.revoke_link(port, link), "Revoked the link.", json=json)


def _open_to(preview: Port | Preview) -> str:
    if preview.public:
        return (
            f"everyone, which ends {from_now(preview.public_until)}" if preview.public_until else "everyone"
        )
    if not preview.url:
        return ""
    return "the sandbox's users, and whoever has a share link" if preview.links else "the sandbox's users"
