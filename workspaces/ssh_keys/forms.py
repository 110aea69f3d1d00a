"""The form for a new SSH key."""

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import Textarea
from workspaces.ssh_keys.actions import parse_key


class NewSshKeyForm(Form):
    key = TextField(
        label="Public key",
        check=parse_key,
        widget=Textarea("ssh-ed25519 AAAA…", rows=4),
        help_text="Paste the contents of a file such as `~/.ssh/id_ed25519.pub`.",
    )
