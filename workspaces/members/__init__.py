"""The members of a workspace, their roles, and invitations."""
