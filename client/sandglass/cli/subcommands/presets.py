"""`sandglass presets`: options for new sandboxes, saved under a name."""

from typing import Annotated

import typer

from sandglass.aio.options import PresetOptions
from sandglass.blocking.client import Client
from sandglass.cli.display import (
    confirm,
    print_json,
    print_notice,
    print_result,
    print_table,
)
from sandglass.cli.options import Json, Yes
from sandglass.cli.sandbox_options import with_sandbox_options

app = typer.Typer(name="presets", help="Save options for new sandboxes under a name.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The preset's name.")]


@app.command()
@with_sandbox_options
def create(
    options: PresetOptions,
    name: Name,
    description: Annotated[str, typer.Option(help="One line that says what the preset is for.")] = "",
    replace: Annotated[bool, typer.Option("--replace", help="Replace a preset that has this name.")] = False,
    json: Json = False,
) -> None:
    """Save a preset. Whoever uses it gets its variables, drives and snapshot."""
    preset = Client().create_preset(name, description=description, replace=replace, **options)
    print_result(preset, f"Saved. `sandglass sandboxes create --preset {preset.name}` uses it.", json=json)


@app.command("list")
def list_presets(json: Json = False) -> None:
    """List the presets."""
    found = Client().presets()
    if json:
        print_json({"presets": [preset.raw for preset in found]})
    elif found:
        columns = ("size", "ttl", "image", "snapshot", "repo")
        rows = [(each.name, *map(each.options.get, columns), each.description or None) for each in found]
        print_table(["name", "size", "lifetime", "image", "from", "repository", "description"], rows)
    else:
        print_notice("No presets. An admin makes one with `sandglass presets create NAME`.")


@app.command()
def delete(name: Name, yes: Yes = False, json: Json = False) -> None:
    """Delete a preset. Sandboxes that were created from it are not affected."""
    confirm(f"Delete the preset {name}?", yes=yes)
    preset = Client().delete_preset(name)
    print_result(preset, f"Deleted {preset.name}.", json=json)
