"""The operator's actions on hosts: adding, draining and revoking them."""

import contextlib
import hashlib
import secrets
import shlex
import ssl
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from common.encryption import decrypt, encrypt
from common.errors import ApiError, quoted
from common.names import clean_name, is_name
from hypervisor.protocol.joining import JoinRequest, JoinResponse, Signed
from hypervisor.protocol.messages import VERSION, RunReport
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.fleet.reconcile import reconcile_host
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.convergence import converge_soon
from sandboxes.lifecycle.pausing import record_pause_given_up
from sandboxes.lifecycle.reports import record_report
from sandboxes.lifecycle.transitions import request_end
from sandboxes.locks import locked
from sandboxes.models import LOCAL_HOST, Host, JoinToken, Pause, State
from workspaces.audit.log import audit, audit_operator
from workspaces.auth.actors import Operator

JOIN_WITHIN = timedelta(hours=24)


def find_host(name: str) -> Host:
    wanted = name.strip().lower()
    if is_name(wanted) and (host := Host.objects.filter(name=wanted).first()):
        return host
    raise ApiError("not_found", f"There is no host {quoted(name)}. `sandglass-server hosts` lists them.")


@transaction.atomic
def invite_host(*, operator: Operator, name: str) -> str:
    """Returns the command to run on the new machine. If the host exists, joining again replaces its secret."""
    if (name := clean_name(name)) == LOCAL_HOST:
        raise ApiError(
            "invalid", f"{LOCAL_HOST} is the name of the host that `up` runs. Choose another.", field="name"
        )

    token = f"sgh_{secrets.token_hex(24)}"
    columns = {
        "digest": Signed.digest_of(token),
        "encrypted": encrypt(token),
        "expires_at": timezone.now() + JOIN_WITHIN,
    }
    invitation, _ = JoinToken.objects.update_or_create(name=name, defaults=columns)
    audit_operator(operator, None, "host.invite", invitation)
    return shlex.join(["scripts/host", "--join", settings.PUBLIC_URL, token])


@transaction.atomic
def join_host(*, signed: Signed, address: str | None) -> Signed:
    usable = JoinToken.objects.select_for_update().filter(expires_at__gt=timezone.now())
    try:
        invitation = usable.get(digest=signed.token_digest)
        text = signed.open(token := decrypt(invitation.encrypted))
    except (JoinToken.DoesNotExist, ValueError):
        message = (
            "The token is wrong, used or over a day old. `sandglass-server add-host NAME` makes a new one."
        )
        raise ApiError("unauthorized", message) from None

    join_request, secret = _parse_application(text), secrets.token_urlsafe(32)
    name = f"[{join_request.address}]" if ":" in join_request.address else join_request.address
    link = {
        "address": f"https://{name}:{join_request.port}",
        "encrypted_credentials": encrypt({"certificate": join_request.certificate, "secret": secret}),
    }
    if other := Host.objects.filter(address=link["address"]).exclude(name=invitation.name).first():
        raise ApiError(
            "conflict", f"The host {other} is at {other.address}. Join with a token for that name."
        )

    host, _ = Host.objects.update_or_create(name=invitation.name, defaults=link | {"identity": ""})
    invitation.delete()
    audit_operator(Operator(host.name, address), None, "host.join", host, address=host.address)
    join_response = JoinResponse(
        name=host.name, address=host.address, secret_digest=hashlib.sha256(secret.encode()).hexdigest()
    )
    return Signed.of(join_response, token)


def drain_host(*, operator: Operator, host: Host, draining: bool = True, stop: bool = False) -> None:
    """Nothing starts on a host that is draining. Sandboxes that are running there continue, unless `stop` is set."""
    with transaction.atomic():
        Host.objects.filter(id=host.id).update(is_draining=draining)
        audit_operator(operator, None, "host.drain" if draining else "host.resume", host, stop=stop)

    reason = "The operator stopped it, to work on its host. Its files are kept."
    for sandbox_id in host.runs.filter(ended_at=None).values_list("sandbox_id", flat=True) if stop else ():
        with locked(sandbox_id) as sandbox:
            if sandbox.state in (State.STARTING, State.RUNNING):
                request_end(sandbox, State.STOPPED, reason)
                audit(sandbox.workspace, "sandbox.stop", sandbox, reason=reason)
        converge_soon(sandbox_id)


def revoke_host(*, operator: Operator, host: Host) -> bool:
    """Revokes a host, and returns whether the host answered.

    If it did not, its runs are charged up to its last report, and stop when their leases end.
    """
    if host.name == LOCAL_HOST:
        raise ApiError("invalid", "The local host has no secret. Drain it, and run `up` with --no-host.")

    has_answered = False
    with contextlib.suppress(ApiError):
        with call_host(host) as client:
            client.shut_down()
        reconcile_host(host)
        with call_host(host) as client:
            client.leave()
        has_answered = True

    with transaction.atomic():
        Host.objects.filter(id=host.id).update(address="", encrypted_credentials="", accepting=False)
        audit_operator(operator, None, "host.revoke", host)

    _end_runs(host)
    return has_answered


def _end_runs(host: Host) -> None:
    for run in host.runs.filter(ended_at=None):
        report = RunReport(id=run.id, state="ended", cause="failed", detail="The host was revoked.")
        if host.seen_at and run.started_at:
            report.seconds = max((host.seen_at - run.started_at).total_seconds(), 0)
        record_report(run.sandbox_id, report)

    reason = "Its host was revoked. Its files stay there."
    for sandbox_id in Pause.objects.filter(run__host=host).values_list("sandbox_id", flat=True):
        with locked(sandbox_id) as sandbox:
            if sandbox.wanted == State.PAUSED:
                request_end(sandbox, State.STOPPED, reason)
                audit(sandbox.workspace, "sandbox.stop", sandbox, reason=reason)
        record_pause_given_up(sandbox_id)

    for command in Command.objects.filter(run__host=host, state__in=UNFINISHED):
        refresh_command(command)


def _parse_application(text: str) -> JoinRequest:
    try:
        join_request = JoinRequest.model_validate_json(text)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=join_request.certificate)
    except (ValidationError, ssl.SSLError, ValueError, TypeError):
        raise ApiError("invalid", "The host's address, port or certificate is not valid.") from None
    if join_request.version != VERSION:
        message = f"The host speaks version {join_request.version} of the host API, and the portal {VERSION}."
        raise ApiError("conflict", f"{message} Upgrade the older one.")
    return join_request
