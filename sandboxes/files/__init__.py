"""The files in a sandbox."""
