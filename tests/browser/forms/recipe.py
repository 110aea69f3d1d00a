"""What the test of every form needs to know about one form."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Recipe:
    """Values go by a control's label: text to type or an option to choose, or True or False for a box."""

    # The form's id.
    form: str
    # The page. Its blanks are filled from what `prepare` returns, and `{sandbox}` with a running sandbox's id.
    path: str
    good: dict
    # Typed over the good values. It is empty for a form in which nothing can be typed wrongly: the test then has the
    # server refuse it for a wrong CSRF token.
    bad: dict
    # Counts the form's effects, as a query or as a function of the installation. One success must raise it by one.
    # It is None for a form that only leads to the next step.
    effects: str | Callable | None
    # Its parameters are fixtures. It returns values for blanks, which the path and the typed text may have.
    prepare: Callable = field(default=lambda: None)
    # Who is signed in, if not the owner. "" is nobody.
    person: str | None = None
    # The submit button's name, if it is not the form's last.
    button: str | None = None
    # The steps from the page at `path` to the form. It takes the page and the blanks, and may return more blanks.
    reach: Callable = field(default=lambda page, blanks: None)


def audited(action, workspace="main"):
    return (
        "SELECT count(*) FROM workspaces_auditevent event JOIN workspaces_workspace w ON w.id = event.workspace_id"
        f" WHERE w.name = '{workspace}' AND action = '{action}'"
    )
