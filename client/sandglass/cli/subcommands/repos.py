"""`sandglass repos`: git repositories and their credentials."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, print_json, print_notice, print_result, print_table
from sandglass.cli.files import read_secret, read_text
from sandglass.cli.options import Json, Yes
from sandglass.schemas import Repository

app = typer.Typer(
    name="repos", help="Register private git repositories for sandboxes to use.", no_args_is_help=True
)

Url = Annotated[str, typer.Argument(help="The git repository's URL.")]


@app.command()
def add(
    url: Url,
    writable: Annotated[
        bool, typer.Option("--writable", help="Let each sandbox push to its own branch.")
    ] = False,
    workflows: Annotated[
        bool, typer.Option("--workflows", help="Let a GitHub App push changes to .github/workflows.")
    ] = False,
    app_id: Annotated[str, typer.Option(help="The id of a GitHub App to use instead of a token.")] = "",
    private_key: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="The file with the GitHub App's private key."),
    ] = None,
    username: Annotated[
        str, typer.Option(help="The user name, if the git host needs one with the token.")
    ] = "",
    forge: Annotated[
        str | None,
        typer.Option(
            metavar="github|gitea",
            help="Which API the git host offers for pull requests, if Sandglass cannot tell.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Register a repository, or replace its credential.

    The command asks for the git host's access token, or reads it from standard input.
    """
    repository = Client().add_repository(
        url,
        token="" if app_id or private_key else read_secret("Token"),
        username=username,
        app_id=app_id,
        private_key=read_text(private_key) if private_key else "",
        writable=writable,
        workflows=workflows,
        forge=forge,
    )
    rights = "fetch it, and push to their own branches" if writable else "fetch it"
    print_result(repository, f"Registered {repository.url}. Sandboxes may {rights}.", json=json)


@app.command("list")
def list_repositories(json: Json = False) -> None:
    """List the registered repositories."""
    found = Client().repositories()
    if json:
        print_json({"repositories": [each.raw for each in found], "next_cursor": None})
    elif found:
        rows = [(r.url, _access(r), r.credential, r.creator) for r in found]
        print_table(["repository", "access", "credential", "by"], rows)
    else:
        print_notice("No repositories. `sandglass repos add URL` registers one.")


@app.command()
def remove(url: Url, yes: Yes = False, json: Json = False) -> None:
    """Remove a repository and its credential. Sandboxes lose access at once."""
    repository = (client := Client()).repository(url)
    confirm(f"Remove {repository.url}, and delete its credential?", yes=yes)
    print_result(client.remove_repository(repository.id), f"Removed {repository.url}.", json=json)


def _access(repository: Repository) -> str:
    if repository.workflows:
        return "writable, workflows too"
    return "writable" if repository.writable else "read-only"
