"""The base of every page, API route, WebSocket and download."""
