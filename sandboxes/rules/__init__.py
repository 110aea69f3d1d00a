"""The rules for all of a workspace's sandboxes."""
