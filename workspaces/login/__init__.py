"""Signing in: passwords, links, invitations, single sign-on, account recovery and the CLI's login."""
