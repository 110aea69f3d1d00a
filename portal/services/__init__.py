"""Starts and supervises the processes of an installation or a host."""
