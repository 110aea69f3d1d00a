"""`sandglass sandboxes`: copying, listing and watching files."""

import re
from datetime import UTC, datetime
from json import dumps
from typing import Annotated

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import (
    from_now,
    print_fields,
    print_json,
    print_notice,
    print_table,
    printable,
    progress,
    size,
)
from sandglass.cli.files import save
from sandglass.cli.options import Json, OutputFile, SandboxId
from sandglass.errors import Invalid
from sandglass.schemas import FileInfo

app = typer.Typer()

Folder = Annotated[str, typer.Argument(help="The folder in the sandbox.")]
FileUser = Annotated[
    str | None, typer.Option(help="The sandbox user who owns new files, and whose home folder `~` means.")
]

# One letter before the colon is a Windows drive.
_REMOTE = re.compile(r"([A-Za-z0-9-]{2,}|[A-Za-z0-9](?!:\\)):(.*)", re.DOTALL)


@app.command()
def cp(
    source: Annotated[str, typer.Argument(help="What to copy: a local path, or ID:PATH in a sandbox.")],
    target: Annotated[
        str, typer.Argument(help="Where to put the copy: a local path, or ID:PATH in a sandbox.")
    ],
    user: FileUser = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Let the same command continue this upload if it is interrupted.")
    ] = False,
    json: Json = False,
) -> None:
    """Copy a file or folder to or from a sandbox.

    For example: sandglass sandboxes cp notes.txt my-box:/workspace/
    """
    from sandglass.cli.copying import copy_in, copy_out

    outgoing, incoming = _REMOTE.fullmatch(source), _REMOTE.fullmatch(target)
    with progress(f"Copying {source}"):
        if incoming and not outgoing:
            place = copy_in(Sandbox.named(incoming[1]), source, incoming[2], user, resume=resume)
        elif outgoing and not incoming:
            if resume:
                raise Invalid(
                    "--resume is for uploads. To continue a download, use `sandboxes download --start`."
                )
            place = copy_out(Sandbox.named(outgoing[1]), outgoing[2], target, user)
        else:
            raise Invalid("Exactly one side must be in a sandbox, like `cp notes.txt my-box:/workspace/`.")
    if json:
        print_json({"path": place})


@app.command()
def download(
    id: SandboxId,
    path: Annotated[str, typer.Argument(help="The file or folder in the sandbox.")] = ".",
    output: OutputFile = None,
    start: Annotated[
        int,
        typer.Option(
            metavar="BYTES", help="Begin at this offset in a file. A negative one counts from the end."
        ),
    ] = 0,
    length: Annotated[
        int | None, typer.Option(metavar="BYTES", min=0, help="Read at most this much of a file.")
    ] = None,
) -> None:
    """Download a file, or a folder as a tar archive.

    Downloading is free, and works on a stopped sandbox too.
    """
    save(Sandbox.named(id).download_chunks(path, start=start, length=length), output)


@app.command("ls")
def list_files(
    id: SandboxId,
    path: Folder = ".",
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Also list the folders below.")
    ] = False,
    json: Json = False,
) -> None:
    """List a folder in a sandbox."""
    entries = Sandbox.named(id).list_files(path, recursive=recursive)
    if json:
        print_json({"entries": [entry.raw for entry in entries]})
    elif entries:
        rows = [
            (f"{e.mode:03o}", size(e.size) if e.kind == "file" else "", _age(e), _shown(e)) for e in entries
        ]
        print_table(["mode", ">size", "modified", "name"], rows)
    else:
        print_notice("The folder is empty.")


@app.command()
def stat(
    id: SandboxId, path: Annotated[str, typer.Argument(help="The path in the sandbox.")], json: Json = False
) -> None:
    """Describe a file, a folder or a link in a sandbox.

    The exit code is 1 if the path does not exist.
    """
    found = Sandbox.named(id).stat(path, follow=False)
    if json:
        print_json(found.raw)
        return
    facts = {"path": found.path, "kind": found.kind, "target": found.target, "size": f"{found.size:,} bytes"}
    print_fields(
        facts | {"mode": f"{found.mode:03o}", "owner": f"{found.uid}:{found.gid}", "modified": _age(found)}
    )


@app.command()
def mkdir(
    id: SandboxId,
    path: Annotated[str, typer.Argument(help="The folder to make.")],
    user: FileUser = None,
    json: Json = False,
) -> None:
    """Make a folder in a sandbox, with any missing parents."""
    is_new = Sandbox.named(id).mkdir(path, user=user)
    if json:
        print_json({"is_new": is_new})


@app.command()
def watch(
    id: SandboxId,
    path: Folder = ".",
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Also watch the folders below.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print each change as a line of JSON.")] = False,
) -> None:
    """Print the changes in a folder as they happen."""
    with Sandbox.named(id).watch(path, recursive=recursive) as changes:
        print_notice(f"Watching {path}. Press Ctrl-C to stop.")
        for change in changes:
            shown = f"{change.type:8}  {printable(change.path)}{'/' * change.is_folder}"
            print(dumps(change._asdict()) if json else shown, flush=True)


def _age(entry: FileInfo) -> str:
    return from_now(datetime.fromtimestamp(entry.modified, UTC))


def _shown(entry: FileInfo) -> str:
    return entry.name + {"folder": "/", "link": f" -> {entry.target}"}.get(entry.kind, "")
