"""The forms of a sandbox's Files tab. The path that a form applies to is always in the address."""

from django import forms

from common.forms.base import Form
from common.forms.fields import PathParameter, TextField
from common.forms.widgets import Textarea, TextInput

_MAX_SIZE = 2**53 - 1


class PathForm(Form):
    path = PathParameter()


class FilterFilesForm(PathForm):
    q = TextField(label="Filter", required=False, strip=False, widget=forms.SearchInput)
    # The name of the last entry on the previous page.
    after = PathParameter()


class ChunkForm(PathForm):
    """The parameters of one request of an upload. The request's body is the chunk's bytes, and is not a form."""

    upload = forms.UUIDField()
    offset = forms.IntegerField(min_value=0, max_value=_MAX_SIZE)
    size = forms.IntegerField(min_value=0, max_value=_MAX_SIZE)


class UploadNamesForm(Form):
    """The names that an upload is about to put in a folder, joined by slashes, which no name can contain."""

    names = forms.CharField(strip=False)

    def clean_names(self) -> list[str]:
        return [name for name in self.cleaned_data["names"].split("/") if name]


class RenameFileForm(Form):
    name = TextField(
        label="New name",
        widget=TextInput(mono=True),
        help_text="Give a path to move the file or folder somewhere else.",
    )


class EditFileForm(Form):
    """The sandbox refuses the save unless the file still has `digest`, so an old tab overwrites nothing."""

    text = TextField(label="Contents", required=False, strip=False, widget=Textarea(wrap="off"))
    digest = forms.CharField(widget=forms.HiddenInput)
    crlf = forms.BooleanField(widget=forms.HiddenInput, required=False)

    def content(self) -> bytes:
        """The text with the line ends that the file had."""
        text: str = self.cleaned_data["text"]
        return (text.replace("\n", "\r\n") if self.cleaned_data["crlf"] else text).encode()
