"""The New task form."""

from sandboxes.tasks.api import NewTask
from sandboxes.tasks.forms import NewTaskForm
from tests.support.team import browser_of


def test_the_page_has_every_option_of_the_api(team, fake_host):
    page = browser_of(team.admin).get("/w/acme/new-task/").text

    assert NewTaskForm(actor=team.admin).fields.keys() == NewTask.model_fields.keys()
    # The workspace has no secret and no snapshot to choose.
    assert [name for name in NewTask.model_fields if f' name="{name}"' not in page] == ["secrets", "snapshot"]
