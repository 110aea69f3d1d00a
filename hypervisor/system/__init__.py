"""Thin wrappers around the operating system: programs, atomic files and Unix sockets."""
