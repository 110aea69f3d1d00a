"""The `sandglass` command."""

import gc
import json
import os
import sys

from sandglass.errors import Invalid, SandglassError

# What `exec`, `ssh` and `check` exit with when the failure is not the command's own.
SANDGLASS_FAILED = 125


def main() -> None:
    arguments = sys.argv[1:]
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    is_exec = own[:2] in (["sandboxes", "exec"], ["sandboxes", "ssh"]) or own[:1] == ["check"]

    try:
        status = _run(arguments)
        sys.stdout.flush()
    except SandglassError as error:
        _report(error, as_json="--json" in own)
        status = SANDGLASS_FAILED if is_exec else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    # The collection at exit would walk all that was imported.
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    try:
        match arguments:
            # Scripts run this by the thousand, and loading Typer would take longer than all the rest.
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

    from sandglass.cli.app import app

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
