"""Previews: a URL for a sandbox's port, who may open it, and the proxy that serves it."""
