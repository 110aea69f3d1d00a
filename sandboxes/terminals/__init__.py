"""Terminals in the browser."""
