"""Access checks for a workspace's registries, and the credential that a pull uses."""

import httpx
from django.db.models import QuerySet

from common.encryption import decrypt
from common.errors import ApiError
from common.names import as_id, not_found_error
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.models import WorkspacePolicy
from sandboxes.registries.client import Endpoint
from sandboxes.registries.models import Registry
from sandboxes.registries.references import clean_host
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import Workspace


def visible_registries(actor: Actor) -> QuerySet[Registry]:
    actor.require(Ability.SEE_STORAGE)
    return Registry.objects.filter(workspace=actor.workspace)


def find_registry(actor: Actor, reference: str) -> Registry:
    registries = visible_registries(actor)
    named = (
        registries.filter(id=key)
        if (key := as_id(reference))
        else registries.filter(host=clean_host(reference))
    )
    if registry := named.first():
        return registry
    raise not_found_error(actor.workspace, "registry", reference, listed_by="registries list")


def endpoint_for(workspace: Workspace, host: str) -> Endpoint:
    if registry := Registry.objects.filter(workspace=workspace, host=host).first():
        password = decrypt(registry.encrypted_password) if registry.encrypted_password else ""
        return Endpoint(host, registry.username, password, registry.uses_plain_http)
    require_allowed(workspace, httpx.URL(f"//{host}").host)
    return Endpoint(host)


def require_allowed(workspace: Workspace, host_name: str) -> None:
    """A workspace that limits every sandbox's network limits what the portal fetches for it too."""
    policy = WorkspacePolicy.objects.get(pk=workspace.id)
    if policy.network_enforced and not NetworkPolicy(**policy.network).allows(host_name):
        message = f"The network policy of {workspace} does not allow {host_name}."
        raise ApiError("forbidden", f"{message} An admin can allow it, or add it as a registry.")
