"""The client's calls that run a team: presets, developers' limits, service accounts and shared terminals."""

from decimal import Decimal
from typing import TypedDict, Unpack

from sandglass.aio.command import AsyncCommand
from sandglass.aio.options import PresetOptions
from sandglass.aio.session import Session
from sandglass.schemas import Developer, Developers, Overview, Preset, ServiceAccount, TerminalShare
from sandglass.transport.connection import path_segment
from sandglass.transport.inputs import Input, chunks_of
from sandglass.values import Duration, Lifetime, to_request_body


class LimitChanges(TypedDict, total=False):
    """None removes a limit."""

    max_running: int | None
    largest_size: str | None
    monthly_spend: Decimal | str | None


class TeamCalls(Session):
    async def overview(self, *, span: str = "24h", idle: str = "10m") -> Overview:
        """`span` is "1h", "24h" or "7d". `idle` is how long a sandbox must have done nothing."""
        return Overview(await self._call("GET", "/overview", span=span, idle=idle))

    async def presets(self) -> list[Preset]:
        return [Preset(raw) for raw in (await self._call("GET", "/presets"))["presets"]]

    async def create_preset(
        self, name: str, *, description: str = "", replace: bool = False, **options: Unpack[PresetOptions]
    ) -> Preset:
        """Whoever may create sandboxes can use the preset, and so gets its variables, drives and snapshot."""
        body = {"name": name, "description": description, "replace": replace, **to_request_body(options)}
        return Preset(await self._call("POST", "/presets", body))

    async def delete_preset(self, name: str) -> Preset:
        return Preset(await self._call("DELETE", f"/presets/{path_segment(name)}"))

    async def own_limits(self) -> Developer:
        return Developer(await self._call("GET", "/me/limits"))

    async def limits(self) -> Developers:
        return Developers(await self._call("GET", "/limits"))

    async def set_limits(self, person: str | None = None, **changes: Unpack[LimitChanges]) -> Developers:
        """Changes one developer's limits or, without a person, the defaults for all."""
        return Developers(await self._call("PATCH", "/limits", {"person": person, **changes}))

    async def service_accounts(self) -> list[ServiceAccount]:
        return [
            ServiceAccount(raw) for raw in (await self._call("GET", "/service-accounts"))["service_accounts"]
        ]

    async def create_service_account(
        self,
        name: str,
        *,
        role: str,
        scope: str = "full",
        expires_in: Lifetime = "90d",
        spend_cap: Decimal | str | None = None,
    ) -> ServiceAccount:
        """The result has the secret in `token`. No later call returns that secret."""
        body = {"name": name, "role": role, "scope": scope, "expires_in": expires_in, "spend_cap": spend_cap}
        return ServiceAccount(await self._call("POST", "/service-accounts", body))

    async def rotate_service_account(self, name: str, *, grace: Duration | None = None) -> ServiceAccount:
        """The old secret works on for `grace`."""
        path = f"/service-accounts/{path_segment(name)}/rotate"
        return ServiceAccount(await self._call("POST", path, {"grace": grace}))

    async def delete_service_account(self, name: str) -> ServiceAccount:
        return ServiceAccount(await self._call("DELETE", f"/service-accounts/{path_segment(name)}"))

    async def terminal_shares(self) -> list[TerminalShare]:
        """Lists the terminals that you share, and those that are shared with you."""
        return [TerminalShare(raw) for raw in (await self._call("GET", "/terminal-shares"))["shares"]]

    async def unshare_terminal(self, share_id: str) -> TerminalShare:
        return TerminalShare(await self._call("DELETE", f"/terminal-shares/{path_segment(share_id)}"))

    async def join_terminal(self, share_id: str, *, stdin: Input | None = None) -> AsyncCommand:
        """Iterate over the result for the shared terminal's output. Any signal leaves it."""
        typed = None if stdin is None else chunks_of(stdin)
        return AsyncCommand.in_foreground(await self.connection(), {"type": "join", "share": share_id}, typed)
