"""`sandglass members`: a workspace's members and invitations."""

import sys
from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, from_now, print_json, print_notice, print_result, print_table
from sandglass.cli.files import read_text
from sandglass.cli.options import Json, Yes

app = typer.Typer(
    name="members", help="Manage the workspace's members and invitations.", no_args_is_help=True
)

_ROLES = "owner|admin|developer|member|finance"

Email = Annotated[str, typer.Argument(help="The person's email address.")]


@app.command("list")
def list_members(json: Json = False) -> None:
    """List the members and the open invitations."""
    found, invited = Client().members(), Client().invitations()
    if json:
        print_json({"members": [each.raw for each in found], "invitations": [each.raw for each in invited]})
        return

    rows = [(member.email, member.role, f"joined {from_now(member.joined_at)}") for member in found]
    rows += [(each.email, each.role, f"invited, ends {from_now(each.expires_at)}") for each in invited]
    print_table(["email", "role", "status"], rows)


@app.command()
def invite(
    emails: Annotated[
        list[str], typer.Argument(help="Email addresses, or - to read a list from standard input.")
    ],
    role: Annotated[
        str, typer.Option(metavar=_ROLES, help="The role that the invited people get.")
    ] = "member",
    links: Annotated[
        bool, typer.Option("--links", help="Print the invitation links, and send no email.")
    ] = False,
    json: Json = False,
) -> None:
    """Invite people to the workspace.

    If no email is sent, the command prints each person's link for you to pass on.
    """
    listed = [read_text(sys.stdin.buffer) if email == "-" else email for email in emails]
    made = Client().invite(listed, role=role, send_email=not links)
    if json:
        print_json(made.raw)
        return

    for invitation in made.invitations:
        print(invitation.email, invitation.link or "was emailed")
    for email in made.already_members:
        print_notice(f"{email} is a member already.")
    for text in made.passed_over:
        print_notice(f"Skipped {text!r}, which is not an email address.")


@app.command("set-role")
def set_role(
    email: Email,
    role: Annotated[str, typer.Argument(metavar=_ROLES, help="The new role.")],
    json: Json = False,
) -> None:
    """Change a member's role."""
    member = Client().set_role(email, role)
    print_result(member, f"{member.email} now has the {member.role} role.", json=json)


@app.command()
def remove(email: Email, yes: Yes = False, json: Json = False) -> None:
    """Remove a member, or withdraw their invitation."""
    client = Client()
    if invited := [each for each in client.invitations() if each.email == email.strip().lower()]:
        print_result(client.withdraw_invitation(invited[0].id), "The invitation is withdrawn.", json=json)
        return

    confirm(f"Remove {email}, and close their terminals and connections?", yes=yes)
    print_result(member := client.remove_member(email), f"Removed {member.email}.", json=json)


@app.command()
def transfer(email: Email, yes: Yes = False, json: Json = False) -> None:
    """Make a member an owner, and become an admin yourself."""
    confirm(f"Hand the workspace over to {email}?", yes=yes)
    print_result(owner := Client().transfer_ownership(email), f"{owner.email} is now an owner.", json=json)
