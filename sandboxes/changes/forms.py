"""The parameter and the form of a sandbox's Changes tab."""

from django import forms

from common.forms.base import Form
from common.forms.fields import PathParameter, TextField
from common.forms.widgets import Textarea


class RepositoryForm(Form):
    repository = PathParameter()


class CommitForm(Form):
    message = TextField(label="Commit message", widget=Textarea("What changed, and why", rows=2, mono=False))
    # What the page showed, which is all that may be committed.
    tree = forms.CharField(widget=forms.HiddenInput, required=False)
    # The second of the form's buttons sends this.
    push = forms.BooleanField(required=False)
