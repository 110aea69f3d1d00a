"""The routes of the host API.

A host and its portal may be upgraded at different times, so a route's path stays the same even where the code
uses another word: `/templates` prepares boots, `/stock` is the warm pool, `/knocks` streams git connection
requests, and `/refusals` lists blocked connections.
"""

import asyncio
import contextlib
import json
import time
from uuid import UUID

from aiohttp import web
from pydantic import BaseModel

from hypervisor.backends.base import MachineSize
from hypervisor.commands.command import Command
from hypervisor.daemon.host import Host
from hypervisor.daemon.membership import Membership
from hypervisor.daemon.middleware import MEMBERSHIP, check_request
from hypervisor.daemon.stream import Stream
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandSpec, NetworkPolicy, RunSpec, WarmPoolCounts
from hypervisor.runs import metrics

HOST = web.AppKey("host", Host)
MAX_MESSAGE_BYTES = 9 * 1024 * 1024
CHUNK_BYTES = 896 * 1024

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
    await request.app[HOST].stop_all("host_shutdown")
    return _answer(request.app[HOST].report())


@routes.delete("/membership")
async def leave(request: web.Request) -> web.Response:
    request.app[MEMBERSHIP].leave()
    return web.Response(status=204)


@routes.post("/backup")
async def stage_backup(request: web.Request) -> web.Response:
    await request.app[HOST].store.stage_backup(afresh=(await request.json())["afresh"])
    return web.Response(status=204)


@routes.post("/templates")
async def prepare_boot(request: web.Request) -> web.Response:
    await request.app[HOST].prepare_boot(MachineSize(**await request.json()))
    return web.Response(status=204)


@routes.put("/stock")
async def set_warm_pool_target(request: web.Request) -> web.Response:
    if request.app[HOST].accepting:
        request.app[HOST].warm_pool.set_target(WarmPoolCounts.model_validate_json(await request.read()))
    return web.Response(status=204)


@routes.get("/knocks")
async def stream_git_requests(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)

    async def send_requests() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_str((await request.app[HOST].git_requests.take()).model_dump_json())

    sending = asyncio.create_task(send_requests())
    try:
        await socket.receive()
    finally:
        sending.cancel()
    return socket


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


@routes.post("/runs/{run}/stop")
async def stop_run(request: web.Request) -> web.Response:
    keep_files = (await request.json())["keep_files"]
    return _answer(await request.app[HOST].stop_run(_id(request, "run"), keep_files=keep_files))


@routes.delete("/runs/{run}")
async def forget_run(request: web.Request) -> web.Response:
    request.app[HOST].forget_run(_id(request, "run"))
    return web.Response(status=204)


@routes.post("/runs/{run}/commands")
async def start_command(request: web.Request) -> web.Response:
    # Python's JSON parser, unlike pydantic's, keeps the surrogates that stand for bytes which are not UTF-8.
    spec = CommandSpec.model_validate(json.loads(await request.read()))
    command = await request.app[HOST].run(_id(request, "run")).start_command(spec)
    return _answer(command.report())


@routes.delete("/sandboxes/{sandbox}")
async def delete_sandbox(request: web.Request) -> web.Response:
    await request.app[HOST].delete_sandbox(_id(request, "sandbox"))
    return web.Response(status=204)


@routes.put("/snapshots/{snapshot}")
async def save_snapshot(request: web.Request) -> web.Response:
    sandbox_id = UUID((await request.json())["sandbox_id"])
    used = await request.app[HOST].store.save_snapshot(_id(request, "snapshot"), sandbox_id)
    return web.json_response({"used_bytes": used})


@routes.delete("/snapshots/{snapshot}")
async def delete_snapshot(request: web.Request) -> web.Response:
    store = request.app[HOST].store
    await store.delete(store.pool.snapshots / str(_id(request, "snapshot")))
    return web.Response(status=204)


@routes.delete("/drives/{drive}")
async def delete_drive(request: web.Request) -> web.Response:
    await request.app[HOST].store.delete_drive(_id(request, "drive"))
    return web.Response(status=204)


@routes.put("/sandboxes/{sandbox}/downloads/{download}")
async def begin_download(request: web.Request) -> web.Response:
    run = await request.app[HOST].run_with_files(_id(request, "sandbox"), may_boot=True)
    answer = await run.ask("begin_download", download=_id(request, "download").hex, **await request.json())
    return web.json_response({"is_folder": bool(answer.get("is_folder"))})


@routes.post("/sandboxes/{sandbox}/downloads/{download}")
async def read_download(request: web.Request) -> web.Response:
    run = await request.app[HOST].run_with_files(_id(request, "sandbox"), may_boot=False)
    chunk = (await run.ask("read_download", download=_id(request, "download").hex)).get("bytes")
    if not isinstance(chunk, bytes):
        raise HostError("The sandbox gave an answer that makes no sense.", code="guest_error")
    return web.Response(body=chunk)


@routes.post("/sandboxes/{sandbox}/files/{operation:describe|finish_upload|unpack_upload|move|remove}")
async def ask_about_files(request: web.Request) -> web.Response:
    operation = request.match_info["operation"]
    run = await request.app[HOST].run_with_files(_id(request, "sandbox"), may_boot=operation == "describe")
    answer = await run.ask(operation, **await request.json())
    return web.json_response(None if "bytes" in answer else answer)


@routes.put("/sandboxes/{sandbox}/uploads/{upload}")
async def write_chunk(request: web.Request) -> web.Response:
    run = await request.app[HOST].run_with_files(_id(request, "sandbox"), may_boot=False)
    line, _, data = (await request.read()).partition(b"\n")
    place = json.loads(line) | {"upload": _id(request, "upload").hex}
    for start in range(0, len(data) or 1, CHUNK_BYTES):
        await run.ask(
            "write_piece",
            data=data[start : start + CHUNK_BYTES],
            **place | {"offset": place["offset"] + start},
        )
    return web.Response(status=204)


@routes.get("/sandboxes/{sandbox}/refusals")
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
            await asyncio.wait_for(command.wait(), wait_seconds)
    return _answer(command.report())


@routes.post("/sandboxes/{sandbox}/commands/{command}/signal")
async def signal_command(request: web.Request) -> web.Response:
    command = _command(request)
    await command.send_signal((await request.json())["number"])
    return _answer(command.report())


@routes.get("/sandboxes/{sandbox}/commands/{command}/stream")
async def stream_command(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False, max_msg_size=MAX_MESSAGE_BYTES)
    await socket.prepare(request)
    try:
        command = _command(request)
    except HostError as error:
        await socket.send_json({"type": "error", "code": error.code, "message": error.message})
    else:
        flags = {name: request.query[name] == "1" for name in ("foreground", "follow")}
        await Stream(socket, command, offset=int(request.query["offset"]), **flags).serve()

    await socket.close()
    return socket


def _id(request: web.Request, name: str) -> UUID:
    return UUID(request.match_info[name])


def _command(request: web.Request) -> Command:
    return request.app[HOST].command(_id(request, "sandbox"), _id(request, "command"))


def _answer(message: BaseModel) -> web.Response:
    return web.json_response(text=message.model_dump_json())
