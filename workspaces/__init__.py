"""People and what they may do: users, workspaces, roles, tokens and the audit log."""
