"""`sandglass tasks`."""

import shlex
from typing import Annotated

import typer

from sandglass.blocking.task import Task
from sandglass.cli.display import conclude, duration, from_now, print_facts, print_json, print_table, remark
from sandglass.cli.files import read_text, save
from sandglass.cli.foreground import copy_output
from sandglass.cli.options import (
    Allow,
    Env,
    FromSnapshot,
    Json,
    Labels,
    Network,
    OutputFile,
    Repo,
    SizeName,
    duration_option,
    labels,
    variables,
)
from sandglass.errors import Invalid

app = typer.Typer(help="Run a command on a repository, and get a branch.", no_args_is_help=True)

TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id or name.")]


@app.command()
def run(
    command: Annotated[list[str], typer.Argument(help="After --: a shell line, or an exact argv.")],
    repo: Repo,
    base: Annotated[str | None, typer.Option(help="The branch to start from.")] = None,
    branch: Annotated[str | None, typer.Option(help="The new one. The default is sandglass/NAME.")] = None,
    name: Annotated[str | None, typer.Option(help="Made up if left out.")] = None,
    title: Annotated[str | None, typer.Option(help="Of the commit and the pull request.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The command finds it in $SANDGLASS_PROMPT.")] = None,
    prompt_file: Annotated[typer.FileBinaryRead | None, typer.Option(metavar="FILE")] = None,
    pull_request: Annotated[bool, typer.Option("--pr", help="Open a pull request if it succeeds.")] = False,
    time_limit: Annotated[str | None, duration_option("1h", "At most 7h.")] = None,
    spend_limit: Annotated[str | None, typer.Option(metavar="AMOUNT")] = None,
    env: Env = None,
    label: Labels = None,
    size: SizeName = None,
    snapshot: FromSnapshot = None,
    network: Network = None,
    allow: Allow = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Do not wait for it.")] = False,
    json: Json = False,
) -> None:
    """Start a task and follow it. Exits with 0 if it succeeds."""
    if prompt and prompt_file:
        raise Invalid("Give --prompt or --prompt-file, and not both.")

    task = Task.create(
        repo,
        command[0] if len(command) == 1 else shlex.join(command),
        base=base,
        branch=branch,
        name=name,
        title=title,
        prompt=read_text(prompt_file) if prompt_file else prompt,
        pull_request=pull_request,
        time_limit=time_limit,
        spend_limit=spend_limit,
        env=variables(env),
        labels=labels(label),
        size=size,
        snapshot=snapshot,
        network=network,
        allow=allow,
    )
    if detach:
        conclude(task, task.name, json=json)
        return

    remark(
        f"Started {task.name}. Ctrl-C leaves it running, and `sandglass tasks cancel {task.name}` ends it."
    )
    if not json:
        copy_output(task.output())
    _report_end(task.wait(), json=json)
    raise typer.Exit(0 if task.state == "succeeded" else 1)


@app.command("list")
def list_tasks(json: Json = False) -> None:
    """List tasks, newest first."""
    found = Task.list()
    if json:
        print_json({"tasks": [task.raw for task in found], "next_cursor": None})
    elif found:
        rows = [
            (t.name, t.state, t.title, t.branch if t.pushed else None, from_now(t.created_at), t.cost)
            for t in found
        ]
        print_table(["name", "state", "title", "branch", "started", ">cost"], rows)
    else:
        remark("No tasks. `sandglass tasks run --repo URL -- COMMAND` starts one.")


@app.command()
def show(id: TaskId, json: Json = False) -> None:
    """Show one task."""
    task = Task.get(id)
    if json:
        print_json(task.raw)
        return

    print_facts(
        {
            "Name": task.name,
            "Title": task.title,
            "State": task.state,
            "Reason": task.reason or None,
            "Repository": task.repo,
            "Branch": f"{task.branch}, from {task.base}",
            "Commit": task.commit,
            "Pull request": task.pull_request_url,
            "Billed for": duration(task.billed_seconds),
            "Cost": task.cost,
        }
    )


@app.command()
def logs(
    id: TaskId, follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False
) -> None:
    """Print a task's output."""
    copy_output(Task.get(id).output(follow=follow))


@app.command()
def patch(id: TaskId, output: OutputFile = None) -> None:
    """Print what a task changed, for `git apply`."""
    save([Task.get(id).patch()], output)


@app.command()
def cancel(id: TaskId, json: Json = False) -> None:
    """End a task's command. What it has changed so far is still pushed."""
    (task := Task.get(id)).cancel()
    _report_end(task.wait(), json=json)


def _report_end(task: Task, *, json: bool) -> None:
    words = (f"{task.name}: {task.state}.", task.reason, task.pull_request_url)
    conclude(task, " ".join(filter(None, words)), json=json)
