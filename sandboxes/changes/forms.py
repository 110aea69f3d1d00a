"""The parameter of a sandbox's Changes tab."""

from common.forms.base import Form
from common.forms.fields import PathParameter


class RepositoryForm(Form):
    repository = PathParameter()
