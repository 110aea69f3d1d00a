"""The API and WebSocket for sandboxes and commands."""
