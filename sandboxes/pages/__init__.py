"""The pages about sandboxes."""
