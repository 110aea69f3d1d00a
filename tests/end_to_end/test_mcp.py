"""The MCP server, driven by the official client."""

import asyncio
import base64
import json
import re

import mcp

from sandglass import Sandbox
from tests.support.images import PEOPLE, busybox


class Model:
    def __init__(self, client):
        self.client = client

    async def use(self, tool, *, failing=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == failing, result
        return result.content[0].text

    async def tools(self):
        return {tool.name: tool.annotations for tool in (await self.client.list_tools()).tools}


def converse(live, conversation, **token):
    made = live.client.create_token(conversation.__name__, **token)
    environment = live.environment | {"SANDGLASS_TOKEN": made.token}
    server = mcp.StdioServerParameters(
        command=str(live.programs / "sandglass"), args=["mcp"], env=environment
    )

    async def run():
        async with mcp.Client(server) as client:
            await conversation(Model(client))

    asyncio.run(run())
    live.client.revoke_token(made.id)


def test_a_model_works_in_an_image_that_it_names(live, registry):
    registry.add_to(live.client)
    reference = registry.push("for-models:1", busybox(PEOPLE, User="app", WorkingDir="/srv"))

    async def work_in_image(model):
        made = json.loads(await model.use("create_sandbox", name="own", size="1vcpu-2gb", image=reference))
        assert (made["user"], made["workdir"]) == ("app", "/srv")
        await model.use("upload", sandbox="own", path="note", content="")
        assert "app /srv/note" in await model.use("exec", sandbox="own", command="stat -c '%U %n' $PWD/*")

    converse(live, work_in_image)


def test_a_model_works_in_a_real_sandbox(live):
    async def work(model):
        async def use(tool, **arguments):
            return await model.use(tool, sandbox="work", **arguments)

        assert '"running"' in await model.use("create_sandbox", name="work", size="1vcpu-2gb")
        await use("upload", path="a/long.py", content="for n in range(9000): print(f'€{n}')")
        whole = "".join(f"€{n}\n" for n in range(9000))

        outline = await use("exec", command="python3 a/long.py | tee out; exit 3")
        assert len(outline.encode()) < 20_500
        assert outline.endswith("€8999\n[Exit code 3.]")
        assert await read_on(outline, lambda **at: use("read_output", **at)) == f"{whole}[Exit code 3.]"
        assert (
            await read_on(await use("download", path="out"), lambda **at: use("download", path="out", **at))
            == whole
        )

        slow = await use("exec", command="echo begun; sleep 60", wait_seconds=5)
        assert slow.startswith("begun\n[The command is still running.")
        await use("kill_command", command_id=re.search(r"command_id=(\S+)", slow)[1])

        await use("upload", path="~/data", content="AP8=", encoding="base64")
        await use("stop_sandbox")
        assert "encoding=base64" in await use("download", path="/root/data", failing=True)
        assert base64.b64decode(await use("download", path="~/data", encoding="base64")) == b"\0\xff"
        assert "call `start_sandbox`" in await use("exec", command="true", failing=True)
        assert '"deleted"' in await use("delete_sandbox")
        assert '"available"' in await model.use("balance")

        risks = await model.tools()
        assert all(risks[name].destructive_hint for name in ("exec", "upload", "delete_sandbox"))
        assert not risks["create_sandbox"].read_only_hint

    converse(live, work, scope="agent")


async def read_on(text, read):
    whole = ""
    while cut := re.search(r"\n\[Cut: .*offset=(\d+)\.\]", text):
        whole += text[: cut.start()]
        text = await read(offset=int(cut[1]))
    return whole + text


def test_a_read_only_token_is_offered_only_what_reads(live):
    box = Sandbox.create(client=live.client, size="1vcpu-2gb")

    async def look(model):
        tools = await model.tools()
        assert set(tools) == {"list_sandboxes", "read_output", "download", "balance"}
        assert all(risks.read_only_hint for risks in tools.values())
        assert box.name in await model.use("list_sandboxes")
        await model.use("exec", sandbox=box.name, command="true", failing=True)

    converse(live, look, scope="read-only")
    assert not box.commands()


def test_a_spend_cap_holds(live):
    async def spend(model):
        error = await model.use("create_sandbox", failing=True)
        assert "spend_cap_reached" in error
        assert "tell the user" in error

    converse(live, spend, scope="agent", spend_cap="0.00001")
    assert not Sandbox.list(client=live.client)
