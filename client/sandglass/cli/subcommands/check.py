"""`sandglass check`: tests whether a change fixes a bug."""

import enum
import re
import signal
from typing import Annotated

import typer

from sandglass.blocking import checks
from sandglass.blocking.client import Client
from sandglass.checks.report import Step
from sandglass.checks.running import Check
from sandglass.cli.display import print_json, print_notice
from sandglass.cli.options import (
    Allow,
    Docker,
    Env,
    FromSnapshot,
    ImageName,
    Json,
    Network,
    Repo,
    SizeName,
    duration_option,
    variables,
)
from sandglass.errors import Invalid

app = typer.Typer()


class Format(enum.StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


@app.command()
def check(
    repo: Repo,
    base: Annotated[str, typer.Option(metavar="REF", help="The branch, tag or commit that has the bug.")],
    head: Annotated[
        str,
        typer.Option(metavar="REF", help="The branch, tag or commit that has the fix, like pull/12/head."),
    ],
    setup: Annotated[
        str | None, typer.Option(metavar="CMD", help="A command to run first, on both the base and the head.")
    ] = None,
    repro: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The reproduction: a local script that fails while the bug exists."
        ),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="A command that runs the reproduction, whose path is in $REPRO."),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="A command that runs the tests. It runs last, on the head only."),
    ] = None,
    comment: Annotated[
        str | None,
        typer.Option(metavar="PR", help="Post the report on the pull request with this number or URL."),
    ] = None,
    timeout: Annotated[str, duration_option("The time limit for each step.")] = "30m",
    size: SizeName = None,
    snapshot: FromSnapshot = None,
    image: ImageName = None,
    docker: Docker = False,
    network: Network = None,
    allow: Allow = None,
    env: Env = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="The format of the report.")
    ] = Format.TEXT,
    json: Json = False,
) -> None:
    """Check that a change fixes a bug and passes the tests.

    The reproduction must fail on the base and pass on the head. Each runs in a temporary sandbox.
    The exit code is 0 if the check passes, 1 if it does not, and 125 if Sandglass itself failed.
    """
    client, number = Client(), _pull_request_number(comment)
    if number:
        client.repository(repo)

    # CI cancels a job with these signals. Treating them as Ctrl-C gets the sandboxes deleted.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)

    report = checks.check(
        Check(repo, base, head, setup=setup, repro=repro, run=run, test=test, timeout=timeout),
        client=client,
        on_step=_print_step,
        size=size,
        snapshot=snapshot,
        image=image,
        docker=docker,
        network=network,
        allow=allow,
        env=variables(env),
    )
    if json or format == Format.JSON:
        print_json(report.as_json())
    else:
        print(report.as_markdown() if format == Format.MARKDOWN else report.as_text(), flush=True)

    if number:
        print_notice(f"Posted at {client.comment(repo, number, report.as_markdown())}")
    raise typer.Exit(0 if report.ok else 1)


def _print_step(step: Step) -> None:
    print_notice(f"{step.side}: {step.name} {step.result}")


def _pull_request_number(text: str | None) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(?:#|\S+/pulls?/)?([1-9][0-9]{0,8})(?:[/#?]\S*)?", text.strip()):
        return int(match[1])
    raise Invalid(f"--comment takes a pull request's number or URL, and {text[:80]!r} is neither.")
