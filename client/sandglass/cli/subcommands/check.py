"""`sandglass check`."""

import enum
import re
import signal
from typing import Annotated

import typer

from sandglass.blocking import checks
from sandglass.blocking.client import Client
from sandglass.checks.report import Step
from sandglass.checks.running import Check
from sandglass.cli.display import print_json, remark
from sandglass.cli.options import (
    Allow,
    Env,
    FromSnapshot,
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
    base: Annotated[str, typer.Option(metavar="REF", help="What has the bug.")],
    head: Annotated[str, typer.Option(metavar="REF", help="What has the fix, like pull/12/head.")],
    setup: Annotated[str | None, typer.Option(metavar="CMD", help="Run first, on both.")] = None,
    repro: Annotated[str | None, typer.Option(metavar="FILE", help="A script that fails on the bug.")] = None,
    run: Annotated[str | None, typer.Option(metavar="CMD", help="How to run it. The file is $REPRO.")] = None,
    test: Annotated[str | None, typer.Option(metavar="CMD", help="Run last, on the head.")] = None,
    comment: Annotated[str | None, typer.Option(metavar="PR", help="Post the verdict on it.")] = None,
    timeout: Annotated[str, duration_option("30m", "For each step.")] = "30m",
    size: SizeName = None,
    snapshot: FromSnapshot = None,
    network: Network = None,
    allow: Allow = None,
    env: Env = None,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.TEXT,
    json: Json = False,
) -> None:
    """Show that a change fixes a bug and passes the tests. Exits with 0 if so, with 1 if not, or with 125."""
    client, number = Client(), _pull_request_number(comment)
    if number:
        client.repository(repo)

    # CI ends a job with these, and the sandboxes must go then too.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)

    report = checks.check(
        Check(repo, base, head, setup=setup, repro=repro, run=run, test=test, timeout=timeout),
        client=client,
        on_step=_mention,
        size=size,
        snapshot=snapshot,
        network=network,
        allow=allow,
        env=variables(env),
    )
    if json or format == Format.JSON:
        print_json(report.as_json())
    else:
        print(report.as_markdown() if format == Format.MARKDOWN else report.as_text(), flush=True)

    if number:
        remark(f"Posted at {client.comment(repo, number, report.as_markdown())}")
    raise typer.Exit(0 if report.ok else 1)


def _mention(step: Step) -> None:
    remark(f"{step.side}: {step.name} {step.result}")


def _pull_request_number(text: str | None) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(?:#|\S+/pulls?/)?([1-9][0-9]{0,8})(?:[/#?]\S*)?", text.strip()):
        return int(match[1])
    raise Invalid(f"--comment takes a pull request's number or its address, and {text[:80]!r} is neither.")
