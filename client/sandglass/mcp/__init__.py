"""The MCP server, through which a model works in sandboxes."""
