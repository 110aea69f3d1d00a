"""What is within the limits on a body arrives as it was sent."""

from urllib.parse import urlencode

import pytest
from django.http import QueryDict

from sandboxes.commands.models import Command
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of


@pytest.mark.parametrize(
    "form",
    ["a=1&a=2&b&=c&&d=e=f&g+h=%2B+%2f&i=\\n\\%5Cx41\\&j=%FF&k=é", urlencode({"text": "日本 &=%\n" * 90_000})],
    ids=["odd", "long"],
)
def test_a_form_is_read_as_django_reads_it(team, client, form):
    request = client.post("/healthz", form, "application/x-www-form-urlencoded").wsgi_request

    assert dict(request.POST.lists()) == dict(QueryDict(form).lists())


def test_only_the_editor_takes_a_mebibyte_of_text(team, values):
    browser, form = browser_of(team.owner), urlencode({"digest": "0" * 64, "text": "\n" * 2**20})

    def status(page):
        path = f"/w/acme/sandboxes/{values['sandbox']}/{page}?path=a"
        return browser.post(path, form, "application/x-www-form-urlencoded").status_code

    # The first gets as far as the host, which declines.
    assert (status("files/save"), status("commands/run")) == (502, 413)


def test_a_broken_escape_is_refused(team, client):
    assert b"percent sign" in client.post("/healthz", "a=100%", "application/x-www-form-urlencoded").content


@pytest.mark.parametrize(
    "argv", [["true", *map(str, range(30_000))], ["true", *["é" * 65_000] * 4]], ids=["many", "long"]
)
def test_the_largest_commands_fit_in_a_body(team, fake_host, argv):
    sandbox = create(team.admin)

    answer = Api(team.admin).call("POST", f"/sandboxes/{sandbox}/commands", {"command": argv})

    assert (answer.status_code, Command.objects.count()) == (201, 1)
