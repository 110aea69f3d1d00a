"""Sockets and downloads, which outlast a request and so must end when access does."""
