"""Connections to ports in a sandbox."""
