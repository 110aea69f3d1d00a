"""`sandglass tasks`: commands that run on a repository and push their changes."""

import shlex
from typing import Annotated

import typer

from sandglass.blocking.task import Task
from sandglass.cli.display import (
    duration,
    from_now,
    print_fields,
    print_json,
    print_notice,
    print_result,
    print_table,
)
from sandglass.cli.files import read_text, save
from sandglass.cli.foreground import copy_output
from sandglass.cli.options import (
    Allow,
    Docker,
    Env,
    FromSnapshot,
    ImageName,
    Json,
    Labels,
    Network,
    OutputFile,
    Repo,
    Secrets,
    SizeName,
    duration_option,
    labels,
    variables,
)
from sandglass.errors import Invalid

app = typer.Typer(
    name="tasks", help="Run a command on a repository, and push its changes.", no_args_is_help=True
)

TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id or name.")]


@app.command()
def run(
    command: Annotated[
        list[str],
        typer.Argument(
            help="The command, after --. One argument is run by a shell. Several are a program and its arguments."
        ),
    ],
    repo: Repo,
    base: Annotated[
        str | None, typer.Option(help="The branch to start from, if not the repository's default branch.")
    ] = None,
    branch: Annotated[
        str | None, typer.Option(help="The new branch to push to. The default is sandglass/NAME.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="A name for the task. The default is a generated name.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The title of the commit and the pull request.")] = None,
    prompt: Annotated[
        str | None, typer.Option(help="Instructions, which the command reads from $SANDGLASS_PROMPT.")
    ] = None,
    prompt_file: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="Read the prompt from this UTF-8 file."),
    ] = None,
    pull_request: Annotated[
        bool, typer.Option("--pr", help="Open a pull request if the command succeeds.")
    ] = False,
    time_limit: Annotated[
        str | None,
        duration_option("End the command after this long. The default is 1h, and the maximum is 7h."),
    ] = None,
    spend_limit: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="The most that the task's sandbox may cost.")
    ] = None,
    env: Env = None,
    secret: Secrets = None,
    label: Labels = None,
    size: SizeName = None,
    snapshot: FromSnapshot = None,
    image: ImageName = None,
    docker: Docker = False,
    network: Network = None,
    allow: Allow = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Print the task's name, and do not wait for it.")
    ] = False,
    json: Json = False,
) -> None:
    """Start a task, and print its output until it ends.

    Sandglass clones the repository into a new sandbox, runs the command, and pushes the changes to a new
    branch. The exit code is 0 if the task succeeds.
    """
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
        secrets=secret,
        labels=labels(label),
        size=size,
        snapshot=snapshot,
        image=image,
        docker=docker,
        network=network,
        allow=allow,
    )
    if detach:
        print_result(task, task.name, json=json)
        return

    print_notice(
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
        print_notice("No tasks. `sandglass tasks run --repo URL -- COMMAND` starts one.")


@app.command()
def show(id: TaskId, json: Json = False) -> None:
    """Show a task's state, branch and cost."""
    task = Task.get(id)
    if json:
        print_json(task.raw)
        return

    print_fields(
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
    id: TaskId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the task ends.")
    ] = False,
) -> None:
    """Print a task's output."""
    copy_output(Task.get(id).output(follow=follow))


@app.command()
def patch(id: TaskId, output: OutputFile = None) -> None:
    """Print a task's changes as a patch for `git apply`."""
    save([Task.get(id).patch()], output)


@app.command()
def cancel(id: TaskId, json: Json = False) -> None:
    """Cancel a task. The changes that it has made so far are still pushed."""
    (task := Task.get(id)).cancel()
    _report_end(task.wait(), json=json)


def _report_end(task: Task, *, json: bool) -> None:
    words = (f"{task.name}: {task.state}.", task.reason, task.pull_request_url)
    print_result(task, " ".join(filter(None, words)), json=json)
