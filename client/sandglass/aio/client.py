"""The asyncio client, with the calls for sizes, workspace policy, secrets, repositories and registries."""

from collections.abc import Sequence

from sandglass.aio.billing import BillingCalls
from sandglass.aio.team import TeamCalls
from sandglass.aio.workspace import WorkspaceCalls
from sandglass.schemas import (
    Registry,
    Repository,
    Secret,
    Size,
    SshGateway,
    WorkspacePolicy,
)
from sandglass.transport.connection import path_segment
from sandglass.values import Duration, to_request_body


class AsyncClient(WorkspaceCalls, TeamCalls, BillingCalls):
    """Missing arguments come from `SANDGLASS_URL`, `_TOKEN` and `_WORKSPACE`, or else from the saved login."""

    async def sizes(self) -> list[Size]:
        response = await self._call("GET", "/sandboxes", limit=1)
        return [Size(raw) for raw in response["sizes"]]

    async def ssh_gateway(self) -> SshGateway:
        return SshGateway(await self._call("GET", "/ssh"))

    async def rules(self) -> WorkspacePolicy:
        return WorkspacePolicy(await self._call("GET", "/workspace/rules"))

    async def set_rules(
        self,
        *,
        longest_lifetime: Duration | None = None,
        presets_only: bool | None = None,
        agents_share_previews: bool | None = None,
    ) -> WorkspacePolicy:
        """None changes nothing. `presets_only` holds developers to the presets."""
        body = {"longest_lifetime": longest_lifetime, "presets_only": presets_only}
        body |= to_request_body({"agents_share_previews": agents_share_previews})
        return WorkspacePolicy(await self._call("PATCH", "/workspace/rules", body))

    async def allow_lists(self) -> dict[str, list[str]]:
        """Returns the ready lists. An allow-list takes each as `@NAME`."""
        return dict((await self._call("GET", "/allow-lists"))["lists"])

    async def secrets(self) -> list[Secret]:
        """Lists the secrets that you may attach to a sandbox. No call returns a value."""
        return [Secret(raw) for raw in (await self._call("GET", "/secrets"))["secrets"]]

    async def set_secret(
        self,
        name: str,
        value: str | None = None,
        *,
        hosts: Sequence[str] | None = None,
        attachable_by: Sequence[str] | None = None,
        agents: bool | None = None,
    ) -> Secret:
        """Stores or changes a secret. None changes nothing. With no hosts, a secret is an ordinary variable.

        `attachable_by` has "admins", "developers", or some developers' addresses. `agents` adds their agent tokens.
        """
        body = to_request_body(
            {"value": value, "hosts": hosts, "attachable_by": attachable_by, "agents": agents}
        )
        return Secret(await self._call("PUT", f"/secrets/{path_segment(name)}", body))

    async def delete_secret(self, name: str) -> Secret:
        return Secret(await self._call("DELETE", f"/secrets/{path_segment(name)}"))

    async def set_default_network(
        self, mode: str | None = None, *, allow: Sequence[str] = (), enforced: bool = False
    ) -> WorkspacePolicy:
        body = {
            "mode": mode,
            "allow": [allow] if isinstance(allow, str) else list(allow),
            "enforced": enforced,
        }
        return WorkspacePolicy(await self._call("PUT", "/workspace/network", body))

    async def repositories(self) -> list[Repository]:
        return [Repository(raw) for raw in await self._all("repositories")]

    async def repository(self, url: str) -> Repository:
        return Repository(await self._call("GET", "/repository", url=url))

    async def add_repository(
        self,
        url: str,
        *,
        token: str = "",
        username: str = "",
        app_id: str = "",
        private_key: str = "",
        writable: bool = False,
        workflows: bool = False,
        forge: str | None = None,
    ) -> Repository:
        """Registers a repository with a token, or with a GitHub App's id and private key.

        Registering the same URL again replaces the credential. `workflows` lets a GitHub App push changes to
        `.github/workflows`.
        """
        credential = {"token": token, "username": username, "app_id": app_id, "private_key": private_key}
        body = {"url": url, "writable": writable, "forge": forge, **credential}
        if workflows:
            body["workflows"] = True
        return Repository(await self._call("POST", "/repositories", body))

    async def remove_repository(self, repository_id: str) -> Repository:
        return Repository(await self._call("DELETE", f"/repositories/{path_segment(repository_id)}"))

    async def registries(self) -> list[Registry]:
        return [Registry(raw) for raw in (await self._call("GET", "/registries"))["registries"]]

    async def add_registry(self, host: str, *, username: str = "", password: str = "") -> Registry:
        """Tests the credential and stores it, in place of any that the registry had."""
        body = {"host": host, "username": username, "password": password}
        return Registry(await self._call("POST", "/registries", body))

    async def remove_registry(self, host_or_id: str) -> Registry:
        host = host_or_id.strip().rpartition("://")[2].partition("/")[0]
        return Registry(await self._call("DELETE", f"/registries/{path_segment(host)}"))

    async def empty_build_cache(self) -> None:
        await self._call("DELETE", "/build-cache")

    async def comment(self, repo: str, pull_request: int, markdown: str) -> str:
        """Posts or replaces Sandglass's comment on a pull request, and returns the comment's URL."""
        body = {"repo": repo, "pull_request": pull_request, "body": markdown}
        return str((await self._call("PUT", "/comment", body))["url"])
