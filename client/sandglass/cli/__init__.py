"""The `sandglass` command: runs a subcommand, and turns its outcome into an exit code."""

import gc
import json
import os
import sys

from sandglass.errors import Invalid, SandglassError

# The exit code of `exec`, `ssh` and `check` when Sandglass fails, as opposed to the user's command.
SANDGLASS_FAILED = 125
_RUN_USER_COMMANDS = (["sandboxes", "exec"], ["sandboxes", "ssh"], ["check"])


def main() -> None:
    # Importing makes many objects and little garbage, so collecting it so often would only slow the start.
    gc.set_threshold(50_000)
    arguments = sys.argv[1:]
    own_arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
    runs_user_command = any(own_arguments[: len(words)] == words for words in _RUN_USER_COMMANDS)

    try:
        status = _run(arguments)
        sys.stdout.flush()
    except SandglassError as error:
        _report(error, as_json="--json" in own_arguments)
        status = SANDGLASS_FAILED if runs_user_command else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    # Skips the garbage collection at exit, which would walk every imported module.
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    try:
        match arguments:
            # Scripts run `exec` thousands of times, and importing Typer would take longer than everything else.
            case ["sandboxes", "exec", sandbox, "--", *words] if words and not sandbox.startswith("-"):
                from sandglass.cli.foreground import run_in_foreground

                return run_in_foreground(sandbox, words, {})
        return _parse_and_run(arguments)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Invalid(f"{error.filename or 'This machine'}: {error.strerror or error}.") from None


def _parse_and_run(arguments: list[str]) -> int:
    import typer

    from sandglass.cli.app import build_app

    app = build_app(arguments[0] if arguments else "")

    # Typer does not export the class, and has moved it between versions.
    usage_error: type[Exception] = typer.BadParameter.__mro__[1]
    try:
        return app(arguments, prog_name="sandglass", standalone_mode=False) or 0
    except typer.Abort:
        return 130
    except usage_error as error:
        message, context = error.format_message(), error.ctx  # type: ignore[attr-defined]
        if type(error).__name__ == "NoArgsIsHelpError":
            print(message, end="")
            return 2
        raise Invalid(f"{message} See `{context.command_path if context else 'sandglass'} --help`.") from None


def _report(error: SandglassError, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"code": error.code, "message": error.message}))
    else:
        print(f"sandglass: {error.message}", file=sys.stderr)
