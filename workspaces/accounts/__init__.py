"""A person's account, and the workspaces that they create."""
