"""The client's calls about people: workspaces, members, tokens, the audit log and webhooks."""

from collections.abc import AsyncGenerator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, TypedDict, Unpack
from urllib.parse import quote

from sandglass.aio.session import Session
from sandglass.schemas import (
    AuditPage,
    Delivery,
    DeliveryPage,
    GitProfile,
    Identity,
    Invitation,
    InvitationsMade,
    Member,
    SshKey,
    Token,
    Webhook,
    Workspace,
)
from sandglass.transport.connection import path_segment
from sandglass.values import Duration, Lifetime


class AuditFilters(TypedDict, total=False):
    """`first` and `last` are days like "2027-03-01", in UTC, or times with their zone."""

    action: str | None
    actor: str | None
    subject: str | None
    first: str | date | None
    last: str | date | None


class WorkspaceCalls(Session):
    async def whoami(self) -> Identity:
        return Identity(await self._call("GET", "/me"))

    async def log_out(self) -> bool:
        """Revokes the token and its dependents, if `sandglass login` created it. Returns whether it was revoked."""
        return bool((await self._call("POST", "/logout"))["revoked"])

    async def workspaces(self) -> list[Workspace]:
        return [Workspace(raw) for raw in (await self._call("GET", "/workspaces"))["workspaces"]]

    async def create_workspace(self, name: str) -> Workspace:
        return Workspace(await self._call("POST", "/workspaces", {"name": name}))

    async def leave_workspace(self) -> Member:
        return Member(await self._call("POST", "/workspace/leave"))

    async def change_workspace(
        self, *, name: str | None = None, sign_in_rule: str | None = None
    ) -> Workspace:
        """`sign_in_rule` is "any", "two-factor" or "single-sign-on". A former name goes on working."""
        return Workspace(
            await self._call("PATCH", "/workspace", {"name": name, "sign_in_rule": sign_in_rule})
        )

    async def close_workspace(self, name: str) -> Workspace:
        """`name` confirms which workspace is meant. Its ledger and audit log are kept. This cannot be undone."""
        return Workspace(await self._call("POST", "/workspace/close", {"name": name}))

    async def git_profile(self) -> GitProfile:
        return GitProfile(await self._call("GET", "/me/git"))

    async def set_git_profile(
        self, *, name: str | None = None, email: str | None = None, dotfiles: str | None = None
    ) -> GitProfile:
        """None changes nothing, and empty text restores the default."""
        return GitProfile(
            await self._call("PATCH", "/me/git", {"name": name, "email": email, "dotfiles": dotfiles})
        )

    async def ssh_keys(self) -> list[SshKey]:
        return [SshKey(raw) for raw in (await self._call("GET", "/ssh-keys"))["ssh_keys"]]

    async def add_ssh_key(self, public_key: str) -> SshKey:
        return SshKey(await self._call("POST", "/ssh-keys", {"public_key": public_key}))

    async def remove_ssh_key(self, key_id: str) -> SshKey:
        return SshKey(await self._call("DELETE", f"/ssh-keys/{path_segment(key_id)}"))

    async def tokens(self) -> list[Token]:
        return [Token(raw) for raw in await self._all("tokens")]

    async def create_token(
        self,
        name: str,
        *,
        scope: str = "full",
        expires_in: Lifetime = "90d",
        spend_cap: Decimal | str | None = None,
    ) -> Token:
        """The result has the secret in `token`. No later call returns the secret."""
        cap = None if spend_cap is None else str(spend_cap)
        return Token(
            await self._call(
                "POST", "/tokens", {"name": name, "scope": scope, "expires_in": expires_in, "spend_cap": cap}
            )
        )

    async def rotate_token(self, id_or_name: str, *, grace: Duration | None = None) -> Token:
        """The token gets a new secret, and keeps its sandboxes and spend cap. The old secret works on for `grace`."""
        return Token(await self._call("POST", f"/tokens/{path_segment(id_or_name)}/rotate", {"grace": grace}))

    async def revoke_token(self, id_or_name: str) -> Token:
        """Also revokes the tokens, SSH keys and open invitations that the token created. `dependents` lists them."""
        return Token(await self._call("DELETE", f"/tokens/{path_segment(id_or_name)}"))

    async def members(self) -> list[Member]:
        return [Member(raw) for raw in await self._all("members")]

    async def set_role(self, email: str, role: str) -> Member:
        return Member(await self._call("PUT", _member(email), {"role": role}))

    async def remove_member(self, email: str) -> Member:
        return Member(await self._call("DELETE", _member(email)))

    async def transfer_ownership(self, email: str) -> Member:
        return Member(await self._call("POST", "/workspace/transfer", {"email": email}))

    async def invitations(self) -> list[Invitation]:
        return [Invitation(raw) for raw in await self._all("invitations")]

    async def invite(
        self, emails: str | Sequence[str], *, role: str = "member", send_email: bool = True
    ) -> InvitationsMade:
        body = {
            "emails": emails if isinstance(emails, str) else list(emails),
            "role": role,
            "send_email": send_email,
        }
        return InvitationsMade(await self._call("POST", "/invitations", body))

    async def withdraw_invitation(self, invitation_id: str) -> Invitation:
        return Invitation(await self._call("DELETE", f"/invitations/{path_segment(invitation_id)}"))

    async def audit(
        self, *, cursor: str | None = None, limit: int = 100, **filters: Unpack[AuditFilters]
    ) -> AuditPage:
        return AuditPage(await self._call("GET", "/audit", cursor=cursor, limit=limit, **_query(filters)))

    async def export_audit(
        self, format: str = "csv", **filters: Unpack[AuditFilters]
    ) -> AsyncGenerator[bytes, None]:
        async for chunk in (await self.connection()).download(
            "/audit/export", format=format, **_query(filters)
        ):
            yield chunk

    async def webhooks(self) -> list[Webhook]:
        return [Webhook(raw) for raw in await self._all("webhooks")]

    async def add_webhook(self, url: str, *, events: Sequence[str] = ()) -> Webhook:
        """With no `events`, the webhook gets every event. Only this result has the signing key, in `secret`."""
        return Webhook(await self._call("POST", "/webhooks", {"url": url, "events": list(events)}))

    async def delete_webhook(self, webhook_id: str) -> Webhook:
        return Webhook(await self._call("DELETE", f"/webhooks/{path_segment(webhook_id)}"))

    async def enable_webhook(self, webhook_id: str) -> Webhook:
        """Enables a disabled webhook, and sends the events that have waited."""
        return Webhook(await self._call("POST", f"/webhooks/{path_segment(webhook_id)}/enable"))

    async def test_webhook(self, webhook_id: str) -> Delivery:
        return Delivery(await self._call("POST", f"/webhooks/{path_segment(webhook_id)}/test"))

    async def deliveries(
        self, webhook_id: str, *, cursor: str | None = None, limit: int = 100
    ) -> DeliveryPage:
        path = f"/webhooks/{path_segment(webhook_id)}/deliveries"
        return DeliveryPage(await self._call("GET", path, cursor=cursor, limit=limit))

    async def resend(self, webhook_id: str, delivery_id: str) -> Delivery:
        path = f"/webhooks/{path_segment(webhook_id)}/deliveries/{path_segment(delivery_id)}/resend"
        return Delivery(await self._call("POST", path))


def _member(email: str) -> str:
    return f"/members/{quote(email.strip(), safe='@', errors='replace')}"


def _query(filters: AuditFilters) -> dict[str, Any]:
    return {{"first": "from", "last": "to"}.get(name, name): value for name, value in filters.items()}
