"""`sandglass mcp`: starts the MCP server."""

import asyncio

import typer

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Run an MCP server, so that an AI agent can use sandboxes.

    The server speaks the Model Context Protocol on standard input and output.
    """
    from sandglass.mcp.server import serve

    asyncio.run(serve())
