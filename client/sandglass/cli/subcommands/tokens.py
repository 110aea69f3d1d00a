"""`sandglass tokens`: API tokens for scripts and agents."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.dependents import confirm_dependents, dependents_of
from sandglass.cli.display import from_now, print_json, print_notice, print_result, print_table
from sandglass.cli.options import Expires, Grace, Json, Scope, SpendCap, Yes
from sandglass.login import save_login, saved_login

app = typer.Typer(name="tokens", help="Manage API tokens for scripts and agents.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="A name that says what the token is for.")],
    scope: Scope = "full",
    expires: Expires = "90d",
    spend_cap: SpendCap = None,
    json: Json = False,
) -> None:
    """Create a token and print it. The token is never shown again."""
    token = Client().create_token(name, scope=scope, expires_in=expires, spend_cap=spend_cap)
    if json:
        print_json(token.raw)
        return

    print(token.token)
    print_notice(
        f"The token has the {token.scope} scope, and "
        f"{f'expires {from_now(token.expires_at)}' if token.expires_at else 'never expires'}. "
        "It is revoked together with the login or token that created it, for example by `sandglass logout`. "
        "To create a lasting token, use your Account page."
    )


@app.command("list")
def list_tokens(json: Json = False) -> None:
    """List your tokens."""
    found = Client().tokens()
    if json:
        print_json({"tokens": [token.raw for token in found], "next_cursor": None})
        return

    rows = [
        (
            t.id,
            t.name,
            t.scope,
            t.workspace or "all",
            t.spend_cap,
            *(from_now(m) if m else "never" for m in (t.last_used_at, t.expires_at)),
        )
        for t in found
    ]
    print_table(["id", "name", "scope", "workspace", ">spend cap", "last used", "expires"], rows)


@app.command()
def rotate(
    name: Annotated[str, typer.Argument(help="The token's name or id.")],
    grace: Grace = None,
    json: Json = False,
) -> None:
    """Give a token a new secret, and print it. The token keeps its sandboxes and its spend cap."""
    client = Client()
    # A hint is the beginning of a secret.
    hints = {each.id: each.hint for each in client.tokens()}
    token = client.rotate_token(name, grace=grace)
    if json:
        print_json(token.raw)
    else:
        print(token.token)

    saved = saved_login()
    if saved and saved.url == client.login.url and saved.token.startswith(hints[token.id]):
        save_login(saved._replace(token=token.token))
        print_notice("That token is your login, which now has the new secret.")


@app.command()
def revoke(
    id: Annotated[str, typer.Argument(help="The token's id or name.")], yes: Yes = False, json: Json = False
) -> None:
    """Revoke a token.

    The tokens, SSH keys and invitations that it created are revoked too, and their connections are closed.
    """
    client = Client()
    named = [each for each in client.tokens() if id.strip() == each.name or id.strip().lower() == each.id]
    if len(named) == 1:
        confirm_dependents(named[0], "Revoke them all?", yes=yes)

    token = client.revoke_token(id)
    also = f", and with it {dependents}" if (dependents := dependents_of(token)) else ""
    print_result(token, f"Revoked {token.name}{also}.", json=json)
