"""Persistent sandboxes, and a sandbox's Storage tab."""
