"""`sandglass members` and `sandglass audit`."""

import sys
from typing import Annotated, Literal

import typer

from sandglass.blocking import Client
from sandglass.cli.display import conclude, from_now, print_json, print_table, remark
from sandglass.cli.options import Json, OutputFile, Yes, confirm, read_text, save
from sandglass.workspace import AuditFilters

members = typer.Typer(help="The workspace's members and invitations.", no_args_is_help=True)
app = typer.Typer()

_ROLES = "owner|admin|member|finance"


@members.command("list")
def list_members(json: Json = False) -> None:
    """List the members, and who is invited."""
    found, invited = Client().members(), Client().invitations()
    if json:
        print_json({"members": [each.raw for each in found], "invitations": [each.raw for each in invited]})
        return

    rows = [(member.email, member.role, f"joined {from_now(member.joined_at)}") for member in found]
    rows += [(each.email, each.role, f"invited, ends {from_now(each.expires_at)}") for each in invited]
    print_table(["email", "role", "status"], rows)


@members.command()
def invite(
    emails: Annotated[list[str], typer.Argument(help="Addresses, or - to read a list from standard input.")],
    role: Annotated[str, typer.Option(metavar=_ROLES)] = "member",
    links: Annotated[bool, typer.Option("--links", help="Print the links, and send no email.")] = False,
    json: Json = False,
) -> None:
    """Invite people. Whoever is not emailed gets a link for you to pass on."""
    listed = [read_text(sys.stdin.buffer) if email == "-" else email for email in emails]
    made = Client().invite(listed, role=role, send_email=not links)
    if json:
        print_json(made.raw)
        return

    for invitation in made.invitations:
        print(invitation.email, invitation.link or "was emailed")
    for email in made.already_members:
        remark(f"{email} is a member already.")
    for text in made.passed_over:
        remark(f"Passed over {text!r}, which is no address.")


@members.command("set-role")
def set_role(email: str, role: Annotated[str, typer.Argument(metavar=_ROLES)], json: Json = False) -> None:
    """Change a member's role."""
    member = Client().set_role(email, role)
    conclude(member, f"{member.email} now has the {member.role} role.", json=json)


@members.command()
def remove(email: str, yes: Yes = False, json: Json = False) -> None:
    """Remove a member, or withdraw their invitation."""
    client = Client()
    if invited := [each for each in client.invitations() if each.email == email.strip().lower()]:
        conclude(client.withdraw_invitation(invited[0].id), "The invitation is withdrawn.", json=json)
        return

    confirm(f"Remove {email}, and close what they have open?", yes=yes)
    conclude(member := client.remove_member(email), f"Removed {member.email}.", json=json)


@members.command()
def transfer(email: str, yes: Yes = False, json: Json = False) -> None:
    """Make a member an owner, and yourself an admin."""
    confirm(f"Hand the workspace over to {email}?", yes=yes)
    conclude(heir := Client().transfer_ownership(email), f"{heir.email} is now an owner.", json=json)


@app.command()
def audit(
    action: Annotated[str | None, typer.Option(help="Like sandbox.create, or a topic like sandbox.")] = None,
    actor: Annotated[str | None, typer.Option(help="Part of an address, or of a token's name.")] = None,
    subject: Annotated[str | None, typer.Option(help="Part of a name, or an id.")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DAY")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DAY")] = None,
    limit: int = 50,
    format: Annotated[Literal["csv", "json"] | None, typer.Option(help="Export all that matches.")] = None,
    output: OutputFile = None,
    json: Json = False,
) -> None:
    """Show who did what in the workspace, newest first."""
    filters = AuditFilters(action=action, actor=actor, subject=subject, first=first, last=last)
    if format or output:
        save(Client().export_audit(format or "csv", **filters), output)
        return

    page = Client().audit(limit=limit, **filters)
    if json:
        print_json(page.raw)
        return

    rows = [
        (f"{e.created_at:%Y-%m-%d %H:%M:%S}", e.actor, e.action, e.subject_name, e.address, e.token_name)
        for e in page.events
    ]
    print_table(["time (utc)", "who", "action", "subject", "from", "token"], rows)
