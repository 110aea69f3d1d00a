"""Masks the values of a sandbox's variables, and tokens, in the commands that were stored whole."""

import contextlib
import re
from typing import Any

from django.db import migrations

from common.encryption import decrypt
from common.errors import ApiError


def mask_commands(apps: Any, schema_editor: Any) -> None:
    Command, Sandbox = (apps.get_model("sandboxes", name) for name in ("Command", "Sandbox"))
    for sandbox in Sandbox.objects.filter(id__in=Command.objects.values("sandbox")).iterator():
        variables: dict[str, str] = {}
        # Those that were stored under an earlier secret key cannot be read, and must not stop the upgrade.
        with contextlib.suppress(ApiError):
            variables = decrypt(sandbox.sealed_env) if sandbox.sealed_env else {}
        longest_first = sorted(variables.items(), key=lambda variable: -len(variable[1]))
        secrets = [(value, f"${name}") for name, value in longest_first if len(value) >= 8]

        for pk, stored in Command.objects.filter(sandbox=sandbox).values_list("id", "line").iterator():
            line = stored
            for value, shown in secrets:
                # The second is how an argv was quoted.
                line = line.replace(value, shown).replace(value.replace("'", "'\"'\"'"), shown)
            if (line := re.sub(r"sgl_[0-9a-f]{48}", "sgl_…", line)) != stored:
                Command.objects.filter(id=pk).update(line=line)


class Migration(migrations.Migration):
    dependencies = [("sandboxes", "0004_origin_and_end_of_commands")]

    operations = [migrations.RunPython(mask_commands, migrations.RunPython.noop)]
