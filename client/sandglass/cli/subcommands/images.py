"""`sandglass images`: pulling, importing and building the images that sandboxes start from."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.blocking.images import Image, ImageJob
from sandglass.cli.display import (
    confirm,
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
from sandglass.cli.options import Allow, Json, Labels, Network, SizeName, Yes, labels, variables

app = typer.Typer(name="images", help="Pull, import and build your own images.", no_args_is_help=True)

Name = Annotated[str, typer.Option(help="The image's name. An image that has it already is replaced.")]
Existing = Annotated[str, typer.Argument(metavar="NAME", help="The image's name, id or digest.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id, from `sandglass images jobs`.")]


@app.command()
def pull(
    reference: Annotated[str, typer.Argument(help="Like python:3.13, or ghcr.io/acme/api@sha256:….")],
    name: Annotated[
        str | None,
        typer.Option(help="The image's name. The default comes from the reference, like python-3-13."),
    ] = None,
    label: Labels = None,
    json: Json = False,
) -> None:
    """Pull an image from a registry, and wait until it can be used."""
    _report(Image.pull(reference, name=name, labels=labels(label), on_log=print_log), json=json)


@app.command("import")
def import_image(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="The file of `docker save`, or an OCI archive. - is standard input."),
    ],
    name: Name,
    label: Labels = None,
    json: Json = False,
) -> None:
    """Import an image's archive, and wait until it can be used."""
    with progress("Importing the image"):
        image = Image.load(file, name=name, labels=labels(label), on_log=print_log)
    _report(image, json=json)


@app.command()
def build(
    source: Annotated[
        str, typer.Argument(metavar="DIR", help="The context: a folder, or a git repository's URL.")
    ],
    name: Name,
    file: Annotated[
        str | None,
        typer.Option("--file", "-f", metavar="PATH", help="The Dockerfile. The default is DIR/Dockerfile."),
    ] = None,
    build_arg: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Set an ARG. NAME alone takes your shell's value. Can be repeated."
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="STAGE", help="Build this stage, and not the last.")
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Run every step again.")] = False,
    branch: Annotated[
        str | None, typer.Option(help="The repository's branch, or a commit's full hash.")
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="PATH", help="The repository's folder that is the context.")
    ] = None,
    devcontainer: Annotated[
        bool,
        typer.Option("--devcontainer", help="Build the repository's dev container. --file is then its file."),
    ] = False,
    size: SizeName = None,
    network: Network = None,
    allow: Allow = None,
    label: Labels = None,
    json: Json = False,
) -> None:
    """Build an image from a Dockerfile, and wait until it can be used.

    The steps run in sandboxes, which are charged like any other. Ctrl-C cancels the build.
    """
    image = Image.build(
        source,
        name=name,
        file=file,
        build_args=variables(build_arg, flag="--build-arg"),
        target=target,
        cache=not no_cache,
        branch=branch,
        context=context,
        devcontainer=devcontainer,
        size=size,
        network=network,
        allow=allow,
        labels=labels(label),
        on_log=print_log,
    )
    _report(image, json=json)


@app.command("list")
def list_images(json: Json = False) -> None:
    """List the images, with their sizes and use."""
    found = Image.list()
    if json:
        print_json({"images": [image.raw for image in found], "next_cursor": None})
    elif found:
        rows = [
            (
                _name(i),
                i.digest[7:19],
                i.origin or i.source,
                size(i.used_bytes),
                i.sandboxes,
                i.snapshots,
                i.cost,
            )
            for i in found
        ]
        print_table(["name", "digest", "from", ">size", ">sandboxes", ">snapshots", ">cost"], rows)
    else:
        print_notice("No images. `sandglass images pull python:3.13` gets one.")


@app.command()
def show(name: Existing, json: Json = False) -> None:
    """Show an image's digest, settings and use."""
    image = Image.get(name)
    if json:
        print_json(image.raw)
        return
    print_fields(
        {
            "Name": _name(image),
            "Digest": image.digest,
            "From": image.origin or image.source,
            "Size": size(image.used_bytes),
            "Runs as": f"{image.user}, in {image.workdir}",
            "Variables": ", ".join(image.env) or None,
            "Needed by": _users(image),
            "Creator": image.creator,
            "Created": from_now(image.created_at),
            "Cost": image.cost,
        }
    )


@app.command()
def delete(name: Existing, yes: Yes = False, json: Json = False) -> None:
    """Delete an image. Its files stay, and are charged for, while a sandbox or a snapshot needs them."""
    image = Image.get(name)
    confirm(f"Delete the image {image.name}?", yes=yes)
    image.delete()
    kept = (
        f" Its files are kept, and charged for, as long as {_users(image)} need them."
        if _users(image)
        else ""
    )
    print_result(image, f"Deleted {image.name}.{kept}", json=json)


@app.command()
def jobs(json: Json = False) -> None:
    """List the pulls, imports and builds of the last 30 days."""
    found = ImageJob.list()
    if json:
        print_json({"jobs": [job.raw for job in found], "next_cursor": None})
    elif found:
        rows = [(j.id, j.name, j.source, j.state, from_now(j.created_at), duration(j.seconds)) for j in found]
        print_table(["job", "image", "kind", "state", "began", ">took"], rows)
    else:
        print_notice("No image has been pulled, imported or built in the last 30 days.")


@app.command()
def logs(job: JobId, json: Json = False) -> None:
    """Print a job's log, until the job ends."""
    found = ImageJob.get(job)
    if json:
        print_json({"log": "".join(found.log()), "job": found.raw})
    else:
        for text in found.log():
            print_log(text, to_stdout=True)


@app.command()
def cancel(job: JobId, json: Json = False) -> None:
    """Cancel a pull, an import or a build. Steps that have finished stay in the cache."""
    (found := ImageJob.get(job)).cancel()
    print_result(found, f"The job for {found.name} has ended: {found.state}.", json=json)


@app.command()
def empty_cache(yes: Yes = False, json: Json = False) -> None:
    """Forget the steps of earlier builds, and delete their files. Images are not affected."""
    confirm("Empty the workspace's build cache?", yes=yes)
    Client().empty_build_cache()
    print("{}" if json else "The build cache is empty.")


def _report(image: Image, *, json: bool) -> None:
    sentence = f"{image.name} is ready ({image.digest[:19]}, {size(image.used_bytes)})."
    print_result(
        image, f"{sentence} Use it with `sandglass sandboxes create --image {image.name}`.", json=json
    )


def _name(image: Image) -> str:
    return f"{image.name} (deleted)" if image.deleted else image.name


def _users(image: Image) -> str | None:
    counts = {"sandboxes": image.sandboxes, "snapshots": image.snapshots}
    return " and ".join(f"{kind} ({count})" for kind, count in counts.items() if count) or None
