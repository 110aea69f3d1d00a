"""Storing and attaching secrets, and what a host is given of them."""

import uuid

import pytest
from cryptography import x509

from common.errors import ApiError
from hypervisor.protocol.messages import Secrets, SecretUse
from sandboxes import sweeps
from sandboxes.commands.variables import variables_for
from sandboxes.create.presets import save_preset
from sandboxes.forks.actions import ForkRequest, fork_sandbox
from sandboxes.images import delivery
from sandboxes.lifecycle.actions import delete_sandbox, pause_sandbox, resume_sandbox
from sandboxes.models import Host, Sandbox, WorkspacePolicy
from sandboxes.options import CreateRequest
from sandboxes.secrets.actions import SecretChanges, set_secret
from sandboxes.secrets.delivery import audit_uses
from sandboxes.secrets.values import clean_hosts, clean_value
from sandboxes.updates.actions import Changes, update_sandbox
from tests.support.forms import submit
from tests.support.sandboxes import create, fresh
from tests.support.team import Api, browser_of
from workspaces.members.actions import remove_member
from workspaces.models import AuditEvent

VALUE = "sk-real-7c41e9a0"


def store(actor, name="KEY", value=VALUE, **changes):
    return set_secret(actor=actor, name=name, changes=SecretChanges(value, **changes)).secret


def on_host(fake_host, sandbox):
    return [(each.value, each.hosts) for each in fake_host.runs[fresh(sandbox).run_id].spec.secrets.bound]


@pytest.fixture
def key(team, fake_host):
    return store(team.admin, hosts=["api.example.com"])


def test_a_sandbox_gets_a_placeholder_and_only_its_host_the_value(team, fake_host, key):
    store(team.admin, "PLAIN", "as it is")
    store(team.admin, "UNATTACHED", hosts=["other.example.com"])

    sandbox = create(team.owner, secrets=["KEY", "PLAIN"], env={"PLAIN": "overridden"})

    assert variables_for(fresh(sandbox), {}).items() >= {"KEY": key.placeholder, "PLAIN": "as it is"}.items()
    assert on_host(fake_host, sandbox) == [(VALUE, [("api.example.com", 443)])]
    given = fake_host.runs[sandbox.run_id].spec.secrets
    leaf, authority = (
        x509.load_pem_x509_certificate(pem.encode()) for pem in (given.certificate, given.authority)
    )
    leaf.verify_directly_issued_by(authority)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["api.example.com"]
    assert "PRIVATE" not in given.authority
    assert VALUE not in repr(given)


def test_no_page_route_or_audit_row_has_a_value(team, fake_host, key):
    sandbox, api, browser = create(team.owner, secrets=["KEY"]), Api(team.owner), browser_of(team.owner)
    pages = ["workspace/secrets/", "workspace/secrets/KEY/", "workspace/audit/", "new-sandbox/"]
    pages += [f"sandboxes/{sandbox.id}/{tab}/" for tab in ("network", "settings")]

    responses = [browser.get(f"/w/acme/{page}") for page in pages]
    responses += [api.call("GET", path) for path in ("/secrets", "/sandboxes", "/audit")]
    responses += [api.call("PUT", "/secrets/KEY", {"value": VALUE}), api.call("DELETE", "/secrets/KEY")]

    assert [(each.status_code, "KEY" in each.text, VALUE in each.text) for each in responses] == [
        (200, True, False)
    ] * len(responses)
    refused = submit(browser, "/w/acme/workspace/secrets/", "new-secret", name="a b", value=VALUE)
    assert (refused.status_code, VALUE in refused.text) == (400, False)
    assert VALUE not in api.call("PUT", f"/secrets/KEY={VALUE}", {}).text


@pytest.mark.parametrize("hosts", [[], ["evil.example.com"], ["api.example.com", "*.example.com"]])
def test_a_value_cannot_be_sent_further_without_giving_it_again(team, key, hosts):
    with pytest.raises(ApiError, match="give the secret's value again"):
        store(team.admin, value=None, hosts=hosts)

    assert store(team.admin, value="a-new-value").hosts == ["api.example.com"]
    assert store(team.admin, hosts=hosts).hosts == sorted(hosts)


def test_a_change_reaches_running_sandboxes_before_its_answer(team, fake_host, key):
    sandbox, api = create(team.owner), Api(team.owner)

    api.call("PATCH", f"/sandboxes/{sandbox.id}", {"secrets": {"KEY": True}})
    assert on_host(fake_host, sandbox)[0][0] == VALUE
    api.call("PUT", "/secrets/KEY", {"value": "the-second-value"})
    assert on_host(fake_host, sandbox)[0][0] == "the-second-value"
    assert api.call("PATCH", f"/sandboxes/{sandbox.id}", {"secrets": {"KEY": False}}).json()["secrets"] == []
    assert on_host(fake_host, sandbox) == []

    submit(browser_of(team.owner), f"/w/acme/sandboxes/{sandbox.id}/settings/", "settings", secrets="KEY")
    assert on_host(fake_host, sandbox)[0][0] == "the-second-value"
    assert api.call("DELETE", "/secrets/KEY").json()["sandboxes"] == 1
    store(team.admin, hosts=["api.example.com"])
    assert (on_host(fake_host, sandbox), "KEY" in variables_for(fresh(sandbox), {})) == ([], False)


def test_the_sweep_gives_a_host_what_it_missed_or_lost_and_so_does_a_resume(team, fake_host, key):
    sandbox = create(team.owner, secrets=["KEY"])
    fake_host.reachable = False
    response = Api(team.owner).call("PUT", "/secrets/KEY", {"value": "the-second-value"})
    assert (response.status_code, response.json()["pending"]) == (202, True)
    fake_host.reachable = True
    sweeps.sweep()
    assert on_host(fake_host, sandbox)[0][0] == "the-second-value"

    # As after a restore of an older database.
    fake_host.runs[sandbox.run_id].spec.secrets = Secrets(
        version=WorkspacePolicy.objects.get(pk=team.workspace.id).secrets_version + 5
    )
    sweeps.sweep()
    assert on_host(fake_host, sandbox)[0][0] == "the-second-value"

    pause_sandbox(actor=team.owner, sandbox=fresh(sandbox))
    store(team.admin, value="the-third-value")
    resume_sandbox(actor=team.owner, sandbox=fresh(sandbox))
    assert on_host(fake_host, sandbox)[0][0] == "the-third-value"


def test_only_those_whom_an_admin_has_chosen_attach_a_secret(team, fake_host, key):
    colleague, agent = team.add("colleague@example.com", "developer"), Api(team.owner, scope="agent")
    save_preset(actor=team.admin, name="web", options=CreateRequest(secrets=["KEY"]))
    own = create(team.developer)

    def ways():
        yield lambda: create(team.developer, secrets=["KEY"])
        yield lambda: create(team.developer, preset="web")
        yield lambda: update_sandbox(
            actor=team.developer, sandbox=own, changes=Changes(secrets={"KEY": True})
        )

    store(team.admin, attachable_by=[colleague.user.email])
    for attach in ways():
        with pytest.raises(ApiError, match=r"no secret 'KEY' that you may attach|web has the secret KEY"):
            attach()
    assert Api(team.developer).call("GET", "/secrets").json() == {"secrets": []}
    assert agent.call("POST", "/sandboxes", {"secrets": ["KEY"]}).status_code == 404

    store(team.admin, attachable_by=["developers"], agents=True)
    assert [attach().secret_names for attach in ways()] == [["KEY"]] * 3
    assert agent.call("POST", "/sandboxes", {"secrets": ["KEY"]}).json()["secrets"] == ["KEY"]

    kept = {create(actor, secrets=["KEY"]) for actor in (team.admin, colleague)}
    store(team.admin, attachable_by=[colleague.user.email], agents=False)
    assert {each for each in Sandbox.objects.all() if on_host(fake_host, each)} == kept
    assert len(AuditEvent.objects.filter(action="secret.set").latest("id").detail["detached_from"]) == 4

    remove_member(actor=team.owner, email=colleague.user.email)
    store(team.admin, value="the-second-value", attachable_by=["admins"])
    assert {each for each in Sandbox.objects.all() if on_host(fake_host, each)} == kept

    Api(team.admin).call("DELETE", "/secrets/KEY")
    assert create(team.developer, preset="web").secret_names == []


def test_a_change_during_a_slow_start_holds_before_the_sandbox_runs(monkeypatch, team, fake_host, key):
    start = delivery.start_with_images

    def start_after_a_change(*arguments):
        store(team.admin, value="the-second-value")
        return start(*arguments)

    monkeypatch.setattr(delivery, "start_with_images", start_after_a_change)

    assert on_host(fake_host, create(team.owner, secrets=["KEY"]))[0][0] == "the-second-value"


def test_a_fork_has_its_parents_secrets_if_its_maker_may_attach_them(team, fake_host, key):
    parent = update_sandbox(
        actor=team.admin, sandbox=create(team.developer), changes=Changes(secrets={"KEY": True})
    )

    with pytest.raises(ApiError, match="that you may attach"):
        fork_sandbox(actor=team.developer, sandbox=fresh(parent), wanted=ForkRequest())
    (fork,) = fork_sandbox(actor=team.admin, sandbox=fresh(parent), wanted=ForkRequest())

    assert on_host(fake_host, fork) == on_host(fake_host, parent) != []


def test_a_use_is_audited_once_by_host_even_after_its_sandbox_is_gone(team, fake_host, key):
    sandbox = delete_sandbox(actor=team.owner, sandbox=create(team.owner, secrets=["KEY"]))
    use = SecretUse(log=uuid.uuid4(), end=1, sandbox_id=sandbox.id, secret_id=key.id, host="api.example.com")

    audit_uses(Host.objects.create(name="another", address="another"), [use])
    Host.objects.filter(name="another").delete()
    fake_host.secret_uses = [use]
    sweeps.sweep(), sweeps.sweep()

    assert [(each.subject_name, each.detail) for each in AuditEvent.objects.filter(action="secret.use")] == [
        (sandbox.name, {"secret": "KEY", "host": "api.example.com"})
    ]
    assert Api(team.owner).call("GET", "/secrets").json()["secrets"][0]["last_used_at"]


def test_an_old_page_does_not_overwrite_a_newer_secret(team, key):
    store(team.admin, value="the-second-value")

    with pytest.raises(ApiError, match="has been changed since"):
        set_secret(actor=team.admin, name="KEY", changes=SecretChanges(VALUE), edits_version=key.saved_at)
    with pytest.raises(ApiError, match="already a secret named KEY"):
        set_secret(actor=team.admin, name="KEY", changes=SecretChanges(VALUE), is_new=True)


@pytest.mark.parametrize("typed", [VALUE, f"{VALUE}\n", f"\ufeff{VALUE}\r\n", f"  {VALUE}\u00a0"])
def test_a_value_is_the_same_however_it_was_saved(typed):
    assert clean_value(typed, is_bound=True) == VALUE


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "1 to 16,384"),
        ("x" * 16385, "1 to 16,384"),
        ("short", "at least 8"),
        ("two long\nlines", "one line"),
    ],
)
def test_a_value_that_no_header_could_carry_is_refused(value, cause):
    with pytest.raises(ApiError, match=cause):
        clean_value(value, is_bound=True)
    assert clean_value(key := "-----BEGIN\nkey\n", is_bound=False) == key


def test_hosts_are_read_as_people_paste_them():
    typed = [
        "HTTPS://API.Example.com/v1/chat?x=1, api.example.com.:443\n*.bücher.example",
        "git.example.com:8443",
    ]

    assert clean_hosts(typed) == ["*.xn--bcher-kva.example", "api.example.com", "git.example.com:8443"]


@pytest.mark.parametrize(
    "host", ["http://example.com", "11.0.0.1", "*.com", "*", "a.com:0", "a.com:x", "[::1]", "a*.com"]
)
def test_a_host_that_could_not_keep_a_secret_is_refused(host):
    with pytest.raises(ApiError, match=r"only over HTTPS|is not a host like"):
        clean_hosts([host])
