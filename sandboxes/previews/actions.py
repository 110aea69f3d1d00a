"""Gives a port a preview, shares it, and takes either back."""

import secrets
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from common.errors import ApiError, quoted
from common.notifications import notify_pages
from common.quantities import format_seconds, is_never, parse_lifetime
from hypervisor.protocol.messages import GIT_PORT
from sandboxes.access import forget_cached
from sandboxes.background import logging_failure
from sandboxes.locks import locked
from sandboxes.models import GONE_OR_GOING, MAX_TTL_SECONDS, Sandbox
from sandboxes.previews.access import holding, require_may_change_sharing, require_may_share
from sandboxes.previews.addresses import LINK_PREFIX
from sandboxes.previews.models import Preview, PreviewGrant
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.dependents import expiry_capped_by
from workspaces.auth.digests import digest_of
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import Ability

MAX_PREVIEWS = 50
MAX_LINKS = 50


class Exposed(NamedTuple):
    preview: Preview
    # The share link, if one has just been made, and otherwise the preview's URL.
    url: str


def expose_port(
    *,
    actor: Actor,
    sandbox: Sandbox,
    port: int,
    public: bool | None = None,
    expires: str | float | None = None,
    keep_host: bool | None = None,
) -> Exposed:
    """None leaves a setting unchanged.

    With `public`, `expires` is how long the preview is public, and may be "never". Otherwise it makes a share link.
    """
    actor.require(Ability.USE_SANDBOXES)
    if not settings.PREVIEW_DOMAIN:
        message = "Previews need a domain of their own. Ask the operator to set SANDGLASS_PREVIEW_DOMAIN."
        raise ApiError("conflict", message)
    check_port(port)
    if public or expires is not None:
        require_may_share(actor, publicly=bool(public))
    seconds = None if expires is None or (public and is_never(expires)) else parse_expiry(expires)

    with locked(sandbox.id) as sandbox:
        preview, secret = _ensure_preview(actor, sandbox, port, keep_host), ""
        if public is False:
            _revoke(actor, preview, list(preview.grants.filter(digest="")))
        if expires is not None or (public and not holding(preview.grants.filter(digest=""), sandbox)):
            secret = _grant(actor, preview, seconds, publicly=bool(public))
        forget_cached(sandbox)
        notify_pages(sandbox.workspace_id)
    return Exposed(preview, preview.address.link(secret) if secret else preview.address.url)


def unexpose_port(*, actor: Actor, preview: Preview) -> None:
    """Anyone who could stop its server may do this. Its share links go with it, for good."""
    actor.require(Ability.USE_SANDBOXES)
    with locked(preview.sandbox_id) as sandbox:
        if Preview.objects.filter(id=preview.id).delete()[0]:
            audit(actor, "preview.unexpose", sandbox, port=preview.port)
            announce_revocation()
            notify_pages(sandbox.workspace_id)


def revoke_grant(*, actor: Actor, grant: PreviewGrant) -> None:
    require_may_change_sharing(actor)
    with locked(grant.preview.sandbox_id) as sandbox:
        _revoke(actor, grant.preview, [grant])
        notify_pages(sandbox.workspace_id)


def delete_lapsed_grants() -> None:
    """A grant must not return by itself when its creator's role, or the operator's setting, does."""
    shared = Sandbox.objects.filter(previews__grants__isnull=False).select_related("workspace").distinct()
    for sandbox in shared:
        with logging_failure(f"the previews of sandbox {sandbox.id}"):
            grants = list(PreviewGrant.objects.filter(preview__sandbox=sandbox).select_related("creator"))
            kept = [] if sandbox.is_gone else holding(grants, sandbox)
            PreviewGrant.objects.filter(id__in=[each.id for each in grants if each not in kept]).delete()


def parse_port(text: str) -> int:
    if not (text.isascii() and text.strip().isdecimal() and len(text) < 20):
        raise ApiError("invalid", f"{quoted(text)} is not a port. Give a number, like 3000.", field="port")
    return check_port(int(text))


def check_port(port: int) -> int:
    if not 0 < port < 65536:
        raise ApiError("invalid", "A port is a number from 1 to 65535.", field="port")
    if port == GIT_PORT:
        raise ApiError(
            "invalid", f"Port {port} is the sandbox's git proxy, which cannot be exposed.", field="port"
        )
    return port


def parse_expiry(text: str | float) -> int:
    return round(parse_lifetime(text, field="expires", most=MAX_TTL_SECONDS, since=timezone.now()))


def _ensure_preview(actor: Actor, sandbox: Sandbox, port: int, keep_host: bool | None) -> Preview:
    if sandbox.state in GONE_OR_GOING:
        raise ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason}")
    preview = sandbox.previews.filter(port=port).first()
    if preview and keep_host in (None, preview.keeps_host):
        return preview
    if not preview and sandbox.previews.count() >= MAX_PREVIEWS:
        raise ApiError("conflict", f"A sandbox has at most {MAX_PREVIEWS} previews. Remove one first.")

    preview = preview or Preview(sandbox=sandbox, port=port)
    preview.keeps_host = bool(keep_host)
    preview.save()
    audit(actor, "preview.expose", sandbox, port=port, keep_host=preview.keeps_host)
    return preview


def _grant(actor: Actor, preview: Preview, seconds: int | None, *, publicly: bool) -> str:
    """Returns the secret of a link. Like anything that a token creates, a grant ends with that token."""
    grants, now = preview.grants, timezone.now()
    kept = [each.id for each in holding(grants.all(), preview.sandbox) if each.digest or not publicly]
    if grants.exclude(id__in=kept).delete()[0] and publicly:
        # An open connection must not outlast an expiry that has been brought forward.
        announce_revocation()
    if not publicly and len(kept) >= MAX_LINKS:
        raise ApiError("conflict", f"A preview has at most {MAX_LINKS} share links. Revoke one first.")

    secret = "" if publicly else LINK_PREFIX + secrets.token_hex(24)
    expires_at = expiry_capped_by(actor.token, now + timedelta(seconds=seconds) if seconds else None)
    grants.create(
        digest=secret and digest_of(secret), creator=actor.user, token=actor.token, expires_at=expires_at
    )
    ttl = format_seconds(seconds) if seconds else ""
    audit(actor, "preview.share", preview.sandbox, port=preview.port, link=not publicly, ttl=ttl)
    return secret


def _revoke(actor: Actor, preview: Preview, grants: list[PreviewGrant]) -> None:
    for grant in grants:
        require_may_change_sharing(actor)
        if PreviewGrant.objects.filter(id=grant.id).delete()[0]:
            audit(actor, "preview.unshare", preview.sandbox, port=preview.port, link=bool(grant.digest))
            announce_revocation()
