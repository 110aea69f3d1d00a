"""Webhooks, which tell other systems what happened in a workspace."""
