"""Network policies of sandboxes and workspaces."""
