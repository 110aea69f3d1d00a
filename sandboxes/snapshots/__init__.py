"""Snapshots: saved copies of a sandbox's disk."""
