"""Decides whether a request may see a preview, audits the visit, and wakes the sandbox for it."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from common.errors import ApiError
from common.rate_limits import limit_high_rate, limit_rate
from common.threads import in_own_thread
from sandboxes.access import cache_subject, visible_sandboxes
from sandboxes.lifecycle.actions import start_sandbox
from sandboxes.models import GONE_OR_GOING, Sandbox, State
from sandboxes.ports.sessions import once_a_session
from sandboxes.previews.access import grantor_of
from sandboxes.previews.addresses import LINK_PREFIX, Address
from sandboxes.previews.messages import Credential
from sandboxes.previews.models import Preview, PreviewGrant
from sandboxes.previews.sign_in import session_key_in
from workspaces.audit.log import audit, audit_stranger
from workspaces.auth.actors import Actor, find_actor
from workspaces.auth.authentication import authenticate, user_of_session
from workspaces.auth.cache import AccessCache
from workspaces.auth.dependents import expiry_capped_by
from workspaces.auth.digests import digest_of
from workspaces.auth.roles import Ability
from workspaces.auth.sign_in_rules import SignInRuleError

# A dev server sends a page as thousands of modules.
MAX_REQUESTS, RATE_WINDOW_SECONDS = 20_000, 10
# For each caller. These are the requests that need the database, such as every one that is refused.
MAX_CHECKS = 1000


@dataclass(frozen=True)
class Visit:
    """Requests share a visit, so do not change it."""

    preview: Preview
    # With a grant the visitor is unknown, and this is whoever made the grant.
    actor: Actor
    grant: PreviewGrant | None = None

    @property
    def sandbox(self) -> Sandbox:
        return self.preview.sandbox

    @property
    def is_public(self) -> bool:
        return self.grant is not None and not self.grant.digest

    @property
    def ends_at(self) -> datetime | None:
        return expiry_capped_by(self.actor.token, self.grant.expires_at if self.grant else None)

    @property
    def wakes_sandbox(self) -> bool:
        sandbox = self.sandbox
        is_asleep = sandbox.wanted == State.PAUSED or (sandbox.state == State.STARTING and sandbox.has_pause)
        return is_asleep and sandbox.sharing.start_on_connect


class NotAdmitted(ApiError):
    """Signing in might help."""

    def __init__(self, *, has_dead_link: bool = False) -> None:
        super().__init__(
            "unauthorized",
            "This link has expired, or has been revoked." if has_dead_link else "This preview is private.",
            api_advice="Send a token in the header `Sandglass-Token`, or open the address in a browser.",
            page_advice="Ask whoever sent it for a new one." if has_dead_link else "Sign in to open it.",
        )
        self.has_dead_link = has_dead_link


_visits = AccessCache[Visit]()
_waking: dict[UUID, asyncio.Task[Sandbox]] = {}


def find_visit(address: Address, credential: Credential, caller: str) -> Visit:
    """Needs no query for a running sandbox that this visitor has seen a moment ago."""
    return _visits.get(
        (address, digest_of(credential.secret), credential.is_cookie, caller),
        lambda: _admit(address, credential, caller),
        subject=cache_subject(str(address.sandbox_id)),
        is_usable=_is_still_good,
    )


def record_request(visit: Visit, caller: str) -> None:
    """Counts the request against the preview's rate, and audits the first of a visit."""
    actor, sandbox, grant, port = visit.actor, visit.sandbox, visit.grant, visit.preview.port
    if grant:
        details = {"port": port, "link": not visit.is_public, "shared_by": grant.creator.email}
        # The whole internet counts as one visitor of a public preview.
        once_a_session(
            (grant.id, None if visit.is_public else caller),
            lambda: audit_stranger(sandbox.workspace, "preview.visit", sandbox, caller, **details),
        )
    else:
        session = (actor.user.pk, actor.token_id, caller, visit.preview.id)
        once_a_session(session, lambda: audit(actor, "preview.visit", sandbox, port=port))
    limit_high_rate(f"preview:{visit.preview.id}", "requests", most=MAX_REQUESTS, seconds=RATE_WINDOW_SECONDS)


async def wake(visit: Visit) -> None:
    """All of a page's requests wait for the same resume, which goes on even if its visitor leaves."""
    if (sandbox_id := visit.sandbox.id) not in _waking:
        _waking[sandbox_id] = task = asyncio.create_task(in_own_thread(_resume, visit))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        task.add_done_callback(lambda _: _waking.pop(sandbox_id))
    await asyncio.shield(_waking[sandbox_id])


def _resume(visit: Visit) -> Sandbox:
    reason = f"A request to the preview of port {visit.preview.port} woke it."
    sandbox = Sandbox.objects.get(id=visit.sandbox.id)
    return start_sandbox(actor=visit.actor, sandbox=sandbox, resume_reason=reason)


def _is_still_good(visit: Visit) -> bool:
    token = visit.actor.token
    has_ended = (visit.grant and visit.grant.is_expired) or (token and token.is_expired)
    is_rotated = token and token.presented_digest not in ("", token.digest)
    return visit.sandbox.state == State.RUNNING and not (has_ended or is_rotated)


def _admit(address: Address, credential: Credential, caller: str) -> Visit:
    limit_rate(f"preview-checks:{caller}", "checks of access", most=MAX_CHECKS, seconds=RATE_WINDOW_SECONDS)
    previews = Preview.objects.exclude(sandbox__state__in=GONE_OR_GOING).select_related(
        "sandbox__disk__host", "sandbox__sharing", "sandbox__workspace", "sandbox__pause"
    )
    if not (preview := previews.filter(sandbox=address.sandbox_id, port=address.port).first()):
        raise ApiError(
            "not_found", "There is no preview here. Its port is no longer exposed, or its sandbox is gone."
        )

    sandbox, secret = preview.sandbox, credential.secret
    for grant in (
        preview.grants.filter(digest__in=("", digest_of(secret))).select_related("creator").order_by("digest")
    ):
        if grantor := grantor_of(grant, sandbox):
            return Visit(preview, grantor, grant)
    if not secret or secret.startswith(LINK_PREFIX):
        raise NotAdmitted(has_dead_link=bool(secret))

    try:
        actor = _actor_with(address, credential, sandbox.workspace.name, caller)
    except ApiError as error:
        if error.code != "not_found":
            raise
        actor = None
    if not (
        actor and actor.can(Ability.SEE_SANDBOXES) and visible_sandboxes(actor).filter(id=sandbox.id).exists()
    ):
        raise (
            NotAdmitted
            if credential.is_cookie
            else ApiError("forbidden", "That token may not use this sandbox.")
        )
    actor.require(Ability.USE_SANDBOXES)
    return Visit(preview, actor)


def _actor_with(address: Address, credential: Credential, workspace: str, caller: str) -> Actor | None:
    if not credential.is_cookie:
        return authenticate(f"Bearer {credential.secret}", workspace, caller)
    if (key := session_key_in(address, credential.secret)) and (signed_in := user_of_session(key)):
        # The portal's page explains a sign-in rule that the session does not meet.
        with contextlib.suppress(SignInRuleError):
            return find_actor(signed_in[0], workspace, address=caller, proofs=signed_in[1])
    return None
