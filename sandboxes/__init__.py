"""Sandboxes and everything that happens in them. This package turns users' requests into calls to hosts."""
