"""Access checks for a workspace's repositories, and what a sandbox may do with its own repository."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network

import httpx
from django.db.models import QuerySet

from common.encryption import decrypt
from common.errors import ApiError
from common.names import as_id
from common.outbound import GIT
from hypervisor.protocol.messages import GIT_PORT, NetworkPolicy
from sandboxes.git.models import Repository
from sandboxes.git.names import clean_repository
from sandboxes.git.remote import Credential, Remote
from sandboxes.models import Sandbox
from sandboxes.network_policy import policy_of
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# Where a guest finds its creator's dotfiles on the proxy. No repository's own path has an @.
DOTFILES_PATH = "/@dotfiles"
_NO_PUSH = "This sandbox was created without push, or by a developer on the default branch."


@dataclass(frozen=True)
class RepositoryAccess:
    remote: Remote
    # Why the sandbox cannot push, or None if it can.
    blocking_reason: str | None
    # For a repository that is not registered, the policy that each address must pass.
    policy: NetworkPolicy | None = None


def path_of(url: str) -> str:
    return httpx.URL(url).raw_path.decode()


def submodule_path(url: str) -> str:
    """It has the host too, since a submodule may be on another."""
    return f"/@{url.partition('://')[2]}"


def proxy_url(path: str) -> str:
    """Returns the URL at which a guest reaches a repository."""
    return f"http://127.0.0.1:{GIT_PORT}{path}.git"


def origin_url(sandbox: Sandbox) -> str:
    return proxy_url(path_of(sandbox.checkout.repo_url))


def repositories_to_clone(actor: Actor) -> QuerySet[Repository]:
    actor.require(Ability.MANAGE_SANDBOXES)
    return actor.workspace.repositories.all()


def visible_repositories(actor: Actor) -> QuerySet[Repository]:
    actor.require(Ability.SEE_TASKS)
    return actor.workspace.repositories.all()


def find_repository(actor: Actor, reference: str) -> Repository:
    """Finds a repository by id or by URL."""
    repositories = visible_repositories(actor)
    if repository_id := as_id(reference):
        repository = repositories.filter(id=repository_id).first()
    else:
        repository = repositories.filter(url__iexact=clean_repository(reference)).first()

    if repository is None:
        raise ApiError(
            "not_found",
            f"{actor.workspace} has not registered that repository.",
            api_advice="An admin can, with `sandglass repos add`.",
            page_advice="An admin can, under Workspace, Repositories.",
        )
    return repository


def remote_of(repository: Repository) -> Remote:
    credential = Credential(**decrypt(repository.encrypted_credential))
    is_github = repository.forge == Repository.Forge.GITHUB
    return Remote(repository.url, credential, is_github, repository.may_change_workflows)


def repository_access(sandbox: Sandbox) -> RepositoryAccess:
    """Computed for each request, so that a change to the registration takes effect immediately."""
    if not sandbox.has_checkout:
        raise ApiError(
            "forbidden",
            "This sandbox has no repository.",
            api_advice="Create one with `--repo URL`.",
            page_advice="Give one under Repository when you create a sandbox.",
        )

    return _access_to(sandbox, sandbox.checkout.repo_url, None if sandbox.checkout.may_push else _NO_PUSH)


def access_at(sandbox: Sandbox, path: str) -> RepositoryAccess:
    """Finds the repository that the proxy serves to this sandbox at this path."""
    if (
        path == DOTFILES_PATH
        and sandbox.has_setup
        and sandbox.setup.needs_profile
        and sandbox.setup.dotfiles_url
    ):
        return _access_to(sandbox, sandbox.setup.dotfiles_url, "It only fetches dotfiles.")
    if not sandbox.has_checkout or path == path_of(sandbox.checkout.repo_url):
        return repository_access(sandbox)
    for submodule in sandbox.checkout.submodules:
        if path == submodule_path(submodule["url"]):
            return _access_to(sandbox, submodule["url"], "It only fetches submodules.")
    message = (
        f"This sandbox's git proxy serves only git, and only {sandbox.checkout.repo_url} and its submodules."
    )
    raise ApiError("forbidden", message)


def _access_to(sandbox: Sandbox, url: str, blocking_reason: str | None) -> RepositoryAccess:
    repository = Repository.objects.filter(workspace=sandbox.workspace_id, url__iexact=url).first()
    if repository is None:
        check_network(url, policy := policy_of(sandbox))
        return RepositoryAccess(
            Remote(url), f"{url} is not registered. An admin can add it as writable.", policy
        )
    if not repository.is_writable:
        return RepositoryAccess(
            remote_of(repository), f"{url} is registered as read-only. An admin can change that."
        )
    return RepositoryAccess(remote_of(repository), blocking_reason)


def check_network(url: str, policy: NetworkPolicy) -> None:
    """Applies the network policy to an unregistered repository. Otherwise any URL could bypass the policy."""
    address = httpx.URL(url)
    if policy.allows(address.host):
        return
    ranges = [ip_network(text) for text in policy.ranges]
    addresses = GIT.addresses_of(address) if ranges else []
    if addresses and all(any(ip_address(each) in net for net in ranges) for each in addresses):
        return
    message = (
        f"The sandbox's network policy does not allow {address.host}. Allow it, or register the repository."
    )
    raise ApiError("forbidden", message, field="repo")
