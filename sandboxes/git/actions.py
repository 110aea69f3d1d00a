"""Registers repositories, and comments on their pull requests."""

import contextlib
import re
from dataclasses import asdict

from asgiref.sync import async_to_sync
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from django.db import transaction

from common.encryption import encrypt
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from common.pasted_text import trim_pasted
from common.rate_limits import limit_rate
from sandboxes.git import forge as forges
from sandboxes.git.access import find_repository, remote_of, visible_repositories
from sandboxes.git.models import Comment, Repository
from sandboxes.git.names import clean_repository, is_github_cloud, require_encrypted_transport
from sandboxes.git.remote import PUSH, Credential, Remote
from sandboxes.models import WorkspacePolicy
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_REPOSITORIES = 2000
# GitHub's limit.
MAX_COMMENT_CHARACTERS = 65536

_PEM = re.compile(r"(-----BEGIN [A-Z ]+-----)(.{1,16000})(-----END [A-Z ]+-----)", re.DOTALL)


def register_repository(
    *,
    actor: Actor,
    url: str,
    credential: Credential,
    writable: bool = False,
    workflows: bool = False,
    forge: str | None = None,
) -> Repository:
    """Tests the credential, and then stores it. Registering a URL again replaces its credential and settings."""
    actor.require(Ability.MANAGE_WORKSPACE)
    url, credential = clean_repository(url, field="url"), _clean_credential(credential)
    forge = forge or ("github" if credential.app_id or is_github_cloud(url) else "gitea")
    if forge not in Repository.Forge.values or (credential.app_id and forge != "github"):
        message = f"The forge is github, or with a token gitea, and not {quoted(forge)}."
        raise ApiError("invalid", message, field="forge")
    if workflows and not (writable and credential.app_id):
        message = "Workflows can be allowed only for a GitHub App that may push. With a token, its own scopes decide."
        raise ApiError("invalid", message, field="workflows")

    limit_rate(f"repositories:{actor.workspace.id}", "registrations", most=300, seconds=60)
    require_encrypted_transport(url)
    remote = Remote(url, credential, is_github=forge == "github", may_change_workflows=workflows)
    async_to_sync(remote.branches)()
    if writable:
        async_to_sync(remote.branches)(PUSH)
    return _store(actor, remote, writable=writable, forge=forge)


@transaction.atomic
def remove_repository(*, actor: Actor, repository: Repository) -> None:
    """Removes a registration. Sandboxes keep their clones, but lose the use of the credential immediately."""
    actor.require(Ability.MANAGE_WORKSPACE)
    audit(actor, "repository.remove", repository)
    Repository.objects.filter(id=repository.id).delete()
    notify_pages(actor.workspace.id)


def comment_on_pull_request(*, actor: Actor, repo: str, pull_request: int, body: str) -> str:
    """Writes or replaces Sandglass's single comment on a pull request. Returns the comment's URL."""
    actor.require(Ability.MANAGE_SANDBOXES)
    repository = find_repository(actor, repo)
    if not body.strip() or len(body) > MAX_COMMENT_CHARACTERS:
        raise ApiError("invalid", f"A comment has 1 to {MAX_COMMENT_CHARACTERS:,} characters.")
    limit_rate(f"comments:{actor.workspace.id}", "comments", most=60, seconds=60)

    comment, _ = Comment.objects.get_or_create(repository=repository, pull_request=pull_request)
    # The lock is held during the call, so that two checks that finish together leave one comment.
    with transaction.atomic():
        comment = Comment.objects.select_for_update().get(id=comment.id)
        comment.remote_id, link = async_to_sync(forges.write_comment)(
            remote_of(repository),
            pull_request,
            body.encode(errors="replace").decode(),
            replacing=comment.remote_id,
        )
        comment.save()
        audit(actor, "repository.comment", repository, pull_request=pull_request)
    return link


@transaction.atomic
def _store(actor: Actor, remote: Remote, *, writable: bool, forge: str) -> Repository:
    assert remote.credential
    WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=actor.workspace.id)
    known = visible_repositories(actor)
    repository = known.filter(url__iexact=remote.url).first()
    if repository is None and known.count() >= MAX_REPOSITORIES:
        raise ApiError(
            "conflict", f"A workspace has at most {MAX_REPOSITORIES:,} repositories. Remove one first."
        )

    repository = repository or Repository(workspace=actor.workspace)
    repository.url, repository.forge, repository.is_writable = remote.url, forge, writable
    repository.uses_app, repository.creator_email = bool(remote.credential.app_id), actor.user.email
    repository.may_change_workflows = remote.may_change_workflows
    repository.encrypted_credential = encrypt(asdict(remote.credential))
    repository.save()
    audit(actor, "repository.register", repository, writable=writable, workflows=remote.may_change_workflows)
    notify_pages(actor.workspace.id)
    return repository


def _clean_credential(given: Credential) -> Credential:
    token, username, app_id = map(trim_pasted, (given.token, given.username, given.app_id))
    if bool(token) == bool(app_id or given.private_key.strip()):
        raise ApiError("invalid", "Give either a token, or a GitHub App's id and private key.", field="token")

    if token:
        if not re.fullmatch(r"[!-~]{1,4096}", token) or not re.fullmatch(r"[!-9;-~]{0,200}", username):
            message = (
                "A token has up to 4,096 plain characters and no spaces. A user name has no colon either."
            )
            raise ApiError("invalid", message, field="token")
        return Credential(token=token, username=username)

    if not re.fullmatch(r"[A-Za-z0-9.]{1,64}", app_id):
        raise ApiError(
            "invalid", "Give the App's id or its client id, from its page on GitHub.", field="app_id"
        )
    return Credential(app_id=app_id, private_key=_clean_key(given.private_key))


def _clean_key(text: str) -> str:
    """A key that has passed through a variable or a form may have spaces or a literal `\\n` in place of line ends."""
    if pem := _PEM.search(text[:20000].replace("\\n", "\n")):
        key = "\n".join([pem[1], *pem[2].split(), pem[3], ""])
        with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
            if isinstance(load_pem_private_key(key.encode(), None), RSAPrivateKey):
                return key
    message = "That is not a GitHub App's private key. Give the whole of the .pem file that GitHub made."
    raise ApiError("invalid", message, field="private_key")
