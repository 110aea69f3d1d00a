"""Joins what listens in a sandbox with its previews, for the Ports tab and the API."""

from collections.abc import Mapping
from dataclasses import dataclass

from sandboxes.models import Sandbox
from sandboxes.ports.listeners import Listener
from sandboxes.previews.access import holding
from sandboxes.previews.models import Preview, PreviewGrant


@dataclass(frozen=True)
class PortRow:
    port: int
    listener: Listener | None
    preview: Preview | None
    grants: list[PreviewGrant]

    @property
    def public(self) -> PreviewGrant | None:
        return next((grant for grant in self.grants if not grant.digest), None)

    @property
    def links(self) -> list[PreviewGrant]:
        return [grant for grant in self.grants if grant.digest]


def rows_of(sandbox: Sandbox, listeners: Mapping[int, Listener]) -> list[PortRow]:
    previews = {preview.port: preview for preview in sandbox.previews.all()}
    made = PreviewGrant.objects.filter(preview__sandbox=sandbox).select_related("creator", "preview")
    grants = holding(made, sandbox) if previews else []
    return [
        PortRow(port, listeners.get(port), previews.get(port), [g for g in grants if g.preview.port == port])
        for port in sorted({*previews, *listeners})
    ]


def row_of(preview: Preview) -> PortRow:
    return PortRow(
        preview.port, None, preview, holding(preview.grants.select_related("creator"), preview.sandbox)
    )
