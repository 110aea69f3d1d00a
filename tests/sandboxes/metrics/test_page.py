"""The Metrics tab."""

from hypervisor.protocol.messages import Sample
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from tests.support.sandboxes import create
from tests.support.team import browser_of


def test_use_is_shown_as_current_only_if_it_is_from_the_present_run(clock, team, fake_host):
    sandbox, browser = create(team.admin, name="box"), browser_of(team.admin)
    sample = Sample(**dict.fromkeys(Sample.model_fields, 0) | {"cpu_cores": 0.75})
    fake_host.metrics = lambda *_, **__: [sample]

    def page():
        return browser.get("/w/acme/sandboxes/box/metrics/").text

    assert "0.75 of" in page()

    stop_sandbox(actor=team.admin, sandbox=sandbox)
    assert ["0.75 of" in page(), "Not running" in page(), "<time-chart" in page()] == [False, True, True]

    start_sandbox(actor=team.admin, sandbox=sandbox)
    sample.seconds_ago = 30
    assert ["0.75 of" in page(), "Not measured yet" in page()] == [False, True]
