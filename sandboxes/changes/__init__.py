"""Uncommitted changes in the git repositories of a sandbox."""
