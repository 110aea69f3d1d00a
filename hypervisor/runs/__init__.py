"""Runs, which are one start of a sandbox each, and the warm pool that they start from."""
