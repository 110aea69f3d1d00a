"""Forks: independent copies of a running or a paused sandbox, with its memory."""
