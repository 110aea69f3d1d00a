"""People and their permissions: users, workspaces, roles, tokens and the audit log."""
