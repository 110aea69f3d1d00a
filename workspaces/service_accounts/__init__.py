"""Service accounts: members of one workspace that are not people, and that act only through a token."""
