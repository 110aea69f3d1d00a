"""The field in which someone chooses a sandbox's drives."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django import forms

from common.errors import quoted
from hypervisor.protocol.messages import MAX_MOUNTS


class MountRow(NamedTuple):
    drive: str = ""
    path: str = ""
    mode: str = ""


def rows_of(mounts: Mapping[str, str]) -> list[MountRow]:
    return [MountRow(text.partition(":")[0], path, text.partition(":")[2]) for path, text in mounts.items()]


class MountRows(forms.Widget):
    """Every control has the field's name, so the values arrive in threes. A link may give only a drive."""

    template_name = "sandboxes/drives/mount_rows.html"
    use_fieldset = True
    drives: list[str]

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[MountRow]:
        values, width = [value.strip() for value in data.getlist(name)], len(MountRow._fields)
        rows = (MountRow(*values[start : start + width]) for start in range(0, len(values), width))
        return [row for row in rows if row.drive]

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        rows = [*(value or []), *[MountRow()] * MAX_MOUNTS][:MAX_MOUNTS]
        # A drive that has been deleted stays in its row, so that creating the sandbox reports it.
        drives = sorted({*self.drives, *(row.drive for row in rows if row.drive)})
        return {"name": name, "rows": rows, "drives": drives}


class MountsField(forms.Field):
    """Its value is what `parse_mounts` reads."""

    widget = MountRows

    def to_python(self, value: Any) -> dict[str, str]:
        mounts = {}
        for row in (MountRow(*each) for each in value):
            path = row.path or f"/mnt/{row.drive}"
            if path in mounts:
                raise forms.ValidationError(f"Two drives are at {quoted(path)}. Give each its own path.")
            mounts[path] = f"{row.drive}:{row.mode}" if row.mode else row.drive
        return mounts
