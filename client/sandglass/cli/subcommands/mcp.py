"""`sandglass mcp`."""

import asyncio

import typer

app = typer.Typer()


@app.command()
def mcp() -> None:
    """Serve sandboxes to a model. It speaks the Model Context Protocol on standard input and output."""
    from sandglass.mcp.server import serve

    asyncio.run(serve())
