"""Idempotency keys for sandboxes and snapshots. Each stores its own key, so that a retry can finish the work."""

from common.encryption import keyed_digest
from common.errors import ApiError
from workspaces.auth.actors import Actor

MAX_KEY_CHARACTERS = 255


def key_digest(actor: Actor, key: str) -> str:
    """Returns an empty string if there is no key. Two users, or two agents, can use the same key without a clash."""
    if len(key) > MAX_KEY_CHARACTERS:
        raise ApiError(
            "invalid",
            "The key is too long.",
            api_advice=f"An Idempotency-Key has at most {MAX_KEY_CHARACTERS} characters.",
        )
    asker = actor.agent_token.id if actor.agent_token else actor.user.pk
    return digest_request((asker, key)) if key else ""


def digest_request(value: object) -> str:
    """The digest is keyed, since a request holds secret values that could be guessed from a plain hash."""
    return keyed_digest("sandglass.orders", value)


def key_was_used() -> ApiError:
    return ApiError(
        "conflict",
        "That key was used for a different request.",
        api_advice="Use a new Idempotency-Key.",
        page_advice="Reload the page, and try again.",
    )
