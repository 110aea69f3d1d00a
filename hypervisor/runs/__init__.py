"""Runs and the warm pool. A run is one start of a sandbox, and lasts until the sandbox stops."""
