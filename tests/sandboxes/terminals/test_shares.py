"""Who may show a terminal to whom, and when that ends."""

from sandboxes.terminals.models import TerminalShare
from tests.support.sandboxes import create, detached_terminal, pass_time
from tests.support.team import Api


def share(actor, box, terminal, person):
    return Api(actor).call("PUT", f"/sandboxes/{box.id}/terminals/{terminal.id}/share", {"person": person})


def shown_to(actor, **token):
    return [each["sandbox"] for each in Api(actor, **token).call("GET", "/terminal-shares").json()["shares"]]


def test_only_someone_who_could_share_the_sandbox_can_bring_in_a_stranger_to_it(team, fake_host):
    other = team.add("other@example.com", "developer")
    box = create(team.developer, name="box", only=["member@example.com"])
    own, members = (detached_terminal(fake_host, actor, box) for actor in (team.developer, team.member))

    assert share(team.member, box, members, "other@example.com").status_code == 403
    assert share(team.member, box, own, "admin@example.com").status_code == 404
    assert share(team.developer, box, own, "finance@example.com").status_code == 400
    assert share(team.developer, box, own, "other@example.com").status_code == 200

    assert (shown_to(other), shown_to(other, scope="agent"), shown_to(team.admin)) == (["box"], [], [])
    assert Api(other).call("GET", "/sandboxes/box").status_code == 404


def test_a_share_ends_with_its_terminal_its_run_and_the_colleagues_access(clock, team, fake_host):
    box, api = create(team.admin, name="box"), Api(team.admin)

    def shared():
        share(
            team.admin, box, terminal := detached_terminal(fake_host, team.admin, box), "member@example.com"
        )
        assert shown_to(team.member) == ["box"]
        return terminal

    shared().state = "exited"
    pass_time(clock, 2)
    assert not TerminalShare.objects.exists()

    shared()
    api.call("PUT", "/sandboxes/box/access", {"only": []})
    assert shown_to(team.member) == []

    shared()
    api.call("POST", "/sandboxes/box/stop")
    api.call("POST", "/sandboxes/box/start")
    assert shown_to(team.member) == []
