"""The form on the Account page's Git tab."""

from typing import Any

from common.forms.base import EditForm
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from sandboxes.git.identity import identity_of
from workspaces.models import User


class GitProfileForm(EditForm):
    name = TextField(label="Name in commits", required=False)
    email = TextField(label="Email address in commits", required=False)
    dotfiles = TextField(
        label="Dotfiles repository",
        required=False,
        widget=TextInput("https://github.com/you/dotfiles"),
        help_text=(
            "It is cloned to `~/.dotfiles`. Its `install.sh` runs, or else its dotfiles are linked into the home "
            "folder. An admin must register a private repository, which everyone who creates sandboxes can then read."
        ),
    )

    def __init__(self, data: Any = None, *, user: User) -> None:
        super().__init__(
            data, initial={"name": user.git_name, "email": user.git_email, "dotfiles": user.dotfiles_url}
        )
        for name, default in identity_of(User(email=user.email))._asdict().items():
            if field := self.fields.get(name):
                field.widget.attrs["placeholder"] = default
