"""Tells other systems what happened in a workspace."""
