"""Stores and removes a workspace's credentials for registries."""

import re

import httpx
from asgiref.sync import async_to_sync
from django.db import transaction

from common.encryption import encrypt
from common.errors import ApiError
from common.notifications import notify_pages
from common.outbound import REGISTRIES
from common.pasted_text import trim_pasted
from common.rate_limits import limit_rate
from sandboxes.models import WorkspacePolicy
from sandboxes.registries.client import Endpoint, RegistryClient
from sandboxes.registries.models import Registry
from sandboxes.registries.references import clean_host
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_REGISTRIES = 100
# Google's registries take a whole JSON key as the password.
MAX_PASSWORD_CHARACTERS = 16_384


def add_registry(*, actor: Actor, host: str, username: str = "", password: str = "") -> Registry:
    """Tests the credential, and then stores it. Adding a registry again replaces its credential."""
    actor.require(Ability.MANAGE_WORKSPACE)
    is_plain = trim_pasted(host).lower().startswith("http://")
    endpoint = Endpoint(clean_host(host), trim_pasted(username), trim_pasted(password), is_plain)
    _check(endpoint)
    limit_rate(f"registries:{actor.workspace.id}", "registrations", most=30, seconds=60)
    async_to_sync(_sign_in)(endpoint)
    return _store(actor, endpoint)


@transaction.atomic
def remove_registry(*, actor: Actor, registry: Registry) -> None:
    """Images that were pulled from it stay."""
    actor.require(Ability.MANAGE_WORKSPACE)
    audit(actor, "registry.remove", registry)
    Registry.objects.filter(id=registry.id).delete()
    notify_pages(actor.workspace.id)


def _check(endpoint: Endpoint) -> None:
    if bool(endpoint.username) != bool(endpoint.password):
        raise ApiError(
            "invalid", "Give both a user name and a password or token, or neither.", field="username"
        )
    if not re.fullmatch(r"[ -9;-~]{0,300}", endpoint.username):
        raise ApiError(
            "invalid", "A user name has up to 300 plain characters, and no colon.", field="username"
        )
    if len(endpoint.password) > MAX_PASSWORD_CHARACTERS or re.search(r"[\0\ud800-\udfff]", endpoint.password):
        message = f"A password is text of up to {MAX_PASSWORD_CHARACTERS:,} characters."
        raise ApiError("invalid", message, field="password")
    if endpoint.uses_plain_http:
        url = httpx.URL(REGISTRIES.clean_url(f"http://{endpoint.host}"))
        if not REGISTRIES.is_internal(url):
            raise ApiError(
                "invalid", "Only a registry on an internal network may go without HTTPS.", field="host"
            )


async def _sign_in(endpoint: Endpoint) -> None:
    # Docker Hub and others ask even an anonymous caller for a token, and give one only for a repository.
    if endpoint.password:
        async with RegistryClient(endpoint) as client:
            await client.check_credential()


@transaction.atomic
def _store(actor: Actor, endpoint: Endpoint) -> Registry:
    WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=actor.workspace.id)
    known = Registry.objects.filter(workspace=actor.workspace)
    registry = known.filter(host=endpoint.host).first()
    if registry is None and known.count() >= MAX_REGISTRIES:
        raise ApiError("conflict", f"A workspace has at most {MAX_REGISTRIES} registries. Remove one first.")

    registry = registry or Registry(workspace=actor.workspace, host=endpoint.host)
    registry.username, registry.uses_plain_http = endpoint.username, endpoint.uses_plain_http
    registry.encrypted_password = encrypt(endpoint.password) if endpoint.password else ""
    registry.creator_email = actor.user.email
    registry.save()
    audit(actor, "registry.add", registry, username=endpoint.username)
    notify_pages(actor.workspace.id)
    return registry
