"""The routes of the host API. Whatever a user sends to a guest goes over the connection that `/streams` opens."""

import asyncio
import contextlib
import json
import time
from collections.abc import Sequence
from uuid import UUID

from aiohttp import web
from pydantic import BaseModel

from hypervisor.backends.base import MachineSize
from hypervisor.commands.command import Command
from hypervisor.daemon import copies
from hypervisor.daemon.host import Host
from hypervisor.daemon.membership import Membership
from hypervisor.daemon.middleware import MEMBERSHIP, check_request, is_admitted
from hypervisor.daemon.streams import PortalConnection
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import (
    STREAMS_PROTOCOL,
    CommandSpec,
    ForkSpec,
    ImageDelivery,
    ImageSpec,
    NetworkPolicy,
    PauseSpec,
    RunSpec,
    Secrets,
    SecretUse,
    WarmPoolCounts,
)
from hypervisor.runs import metrics

HOST = web.AppKey("host", Host)
MAX_MESSAGE_BYTES = 9 * 1024 * 1024
RECHECK_SECONDS = 2

routes = web.RouteTableDef()


def make_application(host: Host, membership: Membership) -> web.Application:
    application = web.Application(middlewares=[check_request], client_max_size=MAX_MESSAGE_BYTES)
    application[HOST], application[MEMBERSHIP] = host, membership
    application.add_routes(routes)
    return application


@routes.get("/report")
async def report(request: web.Request) -> web.Response:
    return _answer(request.app[HOST].report())


@routes.post("/shutdown")
async def shut_down(request: web.Request) -> web.Response:
    await request.app[HOST].shut_down(pauses=(await request.json())["pauses"])
    return _answer(request.app[HOST].report())


@routes.delete("/membership")
async def leave(request: web.Request) -> web.Response:
    request.app[MEMBERSHIP].leave()
    return web.Response(status=204)


@routes.post("/backup")
async def stage_backup(request: web.Request) -> web.Response:
    await request.app[HOST].store.stage_backup(afresh=(await request.json())["afresh"])
    return web.Response(status=204)


@routes.post("/boot-snapshots")
async def prepare_boot(request: web.Request) -> web.Response:
    await request.app[HOST].prepare_boot(MachineSize(**await request.json()))
    return web.Response(status=204)


@routes.put("/warm-pool")
async def set_warm_pool_target(request: web.Request) -> web.Response:
    if request.app[HOST].accepting:
        request.app[HOST].warm_pool.set_target(WarmPoolCounts.model_validate_json(await request.read()))
    return web.Response(status=204)


@routes.post("/runs")
async def start_run(request: web.Request) -> web.Response:
    return _answer(await request.app[HOST].start_run(RunSpec.model_validate_json(await request.read())))


@routes.put("/leases")
async def renew_leases(request: web.Request) -> web.Response:
    await request.app[HOST].renew_leases(
        {UUID(key): float(each) for key, each in (await request.json()).items()}
    )
    return web.Response(status=204)


@routes.put("/runs/{run}/network")
async def set_network(request: web.Request) -> web.Response:
    policy = NetworkPolicy.model_validate_json(await request.read())
    await request.app[HOST].run(_id(request, "run")).set_network(policy)
    return web.Response(status=204)


@routes.put("/runs/{run}/secrets")
async def set_secrets(request: web.Request) -> web.Response:
    secrets = Secrets.model_validate_json(await request.read())
    await request.app[HOST].run(_id(request, "run")).set_secrets(secrets)
    return web.Response(status=204)


@routes.post("/secret-uses/settled")
async def settle_secret_uses(request: web.Request) -> web.Response:
    request.app[HOST].secret_uses.settle(map(SecretUse.model_validate, await request.json()))
    return web.Response(status=204)


@routes.post("/runs/{run}/stop")
async def stop_run(request: web.Request) -> web.Response:
    keep_files = (await request.json())["keep_files"]
    return _answer(await request.app[HOST].stop_run(_id(request, "run"), keep_files=keep_files))


@routes.post("/runs/{run}/pause")
async def pause_run(request: web.Request) -> web.Response:
    wanted = PauseSpec.model_validate_json(await request.read())
    return _answer(await request.app[HOST].pause_run(_id(request, "run"), wanted))


@routes.delete("/sandboxes/{sandbox}/pauses/{run}")
async def give_up_pause(request: web.Request) -> web.Response:
    return _answer_list(await request.app[HOST].give_up_pause(_id(request, "sandbox"), _id(request, "run")))


@routes.post("/sandboxes/{sandbox}/forks")
async def fork_sandbox(request: web.Request) -> web.Response:
    wanted = ForkSpec.model_validate_json(await request.read())
    return _answer_list(await copies.fork(request.app[HOST], _id(request, "sandbox"), wanted.runs))


@routes.delete("/runs/{run}")
async def forget_run(request: web.Request) -> web.Response:
    request.app[HOST].forget_run(_id(request, "run"))
    return web.Response(status=204)


@routes.post("/runs/{run}/commands")
async def start_command(request: web.Request) -> web.Response:
    # Python's JSON parser, unlike pydantic's, keeps the surrogates that stand for bytes which are not UTF-8.
    spec = CommandSpec.model_validate(json.loads(await request.read()))
    run = request.app[HOST].run(_id(request, "run"))
    if spec.private:
        # Only its client's stream can create a private command, so this fails if that stream has not come.
        request.app[HOST].command(run.spec.sandbox_id, spec.id)
    return _answer((await run.start_command(spec)).report())


@routes.delete("/sandboxes/{sandbox}")
async def delete_sandbox(request: web.Request) -> web.Response:
    await request.app[HOST].delete_sandbox(_id(request, "sandbox"))
    return web.Response(status=204)


@routes.put("/snapshots/{snapshot}")
async def save_snapshot(request: web.Request) -> web.Response:
    wanted = await request.json()
    return _answer(
        await copies.save_snapshot(
            request.app[HOST],
            _id(request, "snapshot"),
            UUID(wanted["sandbox_id"]),
            with_memory=wanted["with_memory"],
        )
    )


@routes.delete("/snapshots/{snapshot}")
async def delete_snapshot(request: web.Request) -> web.Response:
    await request.app[HOST].delete_snapshot(_id(request, "snapshot"))
    return web.Response(status=204)


@routes.post("/images/report")
async def report_image(request: web.Request) -> web.Response:
    return _answer(
        await request.app[HOST].store.images.report(ImageSpec.model_validate_json(await request.read()))
    )


@routes.put("/images")
async def receive_image(request: web.Request) -> web.Response:
    try:
        delivery = ImageDelivery.model_validate_json(await request.content.readline())
        return _answer(await request.app[HOST].store.images.receive(delivery, request.content.readexactly))
    except asyncio.IncompleteReadError:
        raise HostError("The image arrived only in part.") from None
    finally:
        # The portal reads no answer until it has sent everything.
        with contextlib.suppress(OSError):
            await request.release()


@routes.delete("/images/{image:sha256-[0-9a-f]{64}}")
async def delete_image(request: web.Request) -> web.Response:
    await request.app[HOST].images.delete(request.match_info["image"])
    return web.Response(status=204)


@routes.delete("/drives/{drive}")
async def delete_drive(request: web.Request) -> web.Response:
    await request.app[HOST].store.delete_drive(_id(request, "drive"))
    return web.Response(status=204)


@routes.get("/sandboxes/{sandbox}/blocked-connections")
async def list_blocked_connections(request: web.Request) -> web.Response:
    blocked = await request.app[HOST].blocked_connections(_id(request, "sandbox"))
    return web.json_response(
        [entry | {"seconds_ago": time.time() - entry["at"]} for entry in blocked.entries()]
    )


@routes.get("/sandboxes/{sandbox}/metrics")
async def list_metrics(request: web.Request) -> web.Response:
    directory = request.app[HOST].sandbox_directory(_id(request, "sandbox"))
    samples = await asyncio.to_thread(metrics.read, directory, seconds=float(request.query["seconds"]))
    return web.json_response([sample.model_dump() for sample in samples])


@routes.get("/sandboxes/{sandbox}/commands/{command}")
async def show_command(request: web.Request) -> web.Response:
    command = _command(request)
    if wait_seconds := float(request.query.get("wait", 0)):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(command.wait_until(), wait_seconds)
    return _answer(command.report())


@routes.post("/sandboxes/{sandbox}/commands/{command}/signal")
async def signal_command(request: web.Request) -> web.Response:
    command = _command(request)
    command.send_signal((await request.json())["number"])
    return _answer(command.report())


@routes.get("/sandboxes/{sandbox}/terminals")
async def list_terminals(request: web.Request) -> web.Response:
    run = request.app[HOST].runs.with_terminals(_id(request, "sandbox"))
    return _answer_list(run.terminals.reports() if run else [])


@routes.post("/sandboxes/{sandbox}/terminals/{terminal}/signal")
async def signal_terminal(request: web.Request) -> web.Response:
    run = request.app[HOST].run_with_terminals(_id(request, "sandbox"))
    await run.signal_terminal(_id(request, "terminal"), (await request.json())["number"])
    return web.Response(status=204)


@routes.delete("/runs/{run}/terminals/{terminal}")
async def settle_terminal(request: web.Request) -> web.Response:
    # Another sweep may have settled the whole run meanwhile.
    with contextlib.suppress(HostError):
        request.app[HOST].run(_id(request, "run")).terminals.settle(_id(request, "terminal"))
    return web.Response(status=204)


@routes.get("/streams")
async def carry_streams(request: web.Request) -> web.StreamResponse:
    """Takes the connection over from the HTTP server. The portal sends no frame until it has this response."""
    response = web.StreamResponse(status=101, headers={"Connection": "Upgrade", "Upgrade": STREAMS_PROTOCOL})
    await response.prepare(request)
    if not (transport := request.transport):
        return response

    connection, server = PortalConnection(request.app[HOST]), transport.get_protocol()
    transport.set_protocol(connection)
    connection.connection_made(transport)
    try:
        # The connection ends with the secret that opened it.
        while not await connection.closes_within(RECHECK_SECONDS) and is_admitted(request):
            pass
    finally:
        connection.close()
        server.connection_lost(None)
    return response


def _id(request: web.Request, name: str) -> UUID:
    return UUID(request.match_info[name])


def _command(request: web.Request) -> Command:
    return request.app[HOST].command(_id(request, "sandbox"), _id(request, "command"))


def _answer(message: BaseModel) -> web.Response:
    return web.json_response(text=message.model_dump_json())


def _answer_list(messages: Sequence[BaseModel]) -> web.Response:
    return web.json_response([message.model_dump(mode="json") for message in messages])
