"""`sandglass sandboxes cp` and `download`."""

import re
from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import print_json, progress
from sandglass.cli.files import save
from sandglass.cli.options import Json, OutputFile, SandboxId
from sandglass.errors import Invalid

app = typer.Typer()

# One letter before the colon is a Windows drive.
_REMOTE = re.compile(r"([A-Za-z0-9-]{2,}|[A-Za-z0-9](?!:\\)):(.*)", re.DOTALL)


@app.command()
def cp(
    source: Annotated[str, typer.Argument(help="What to copy: a local path, or ID:PATH in a sandbox.")],
    target: Annotated[
        str, typer.Argument(help="Where to put the copy: a local path, or ID:PATH in a sandbox.")
    ],
    user: Annotated[
        str | None, typer.Option(help="The sandbox user who owns new files, and whose home folder `~` means.")
    ] = None,
    json: Json = False,
) -> None:
    """Copy a file or folder to or from a sandbox.

    For example: sandglass sandboxes cp notes.txt my-box:/workspace/
    """
    from sandglass.cli.copying import copy_in, copy_out

    outgoing, incoming = _REMOTE.fullmatch(source), _REMOTE.fullmatch(target)
    with progress(f"Copying {source}"):
        if incoming and not outgoing:
            place = copy_in(Sandbox.named(incoming[1]), source, incoming[2], user)
        elif outgoing and not incoming:
            place = copy_out(Sandbox.named(outgoing[1]), outgoing[2], target, user)
        else:
            raise Invalid("Exactly one side must be in a sandbox, like `cp notes.txt my-box:/workspace/`.")
    if json:
        print_json({"path": place})


@app.command()
def download(
    id: SandboxId,
    path: Annotated[str, typer.Argument(help="The file or folder in the sandbox.")] = "/workspace",
    output: OutputFile = None,
) -> None:
    """Download a file, or a folder as a tar archive.

    Downloading is free, and works on a stopped sandbox too.
    """
    save(Sandbox.named(id).download_chunks(path), output)
