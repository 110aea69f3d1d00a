"""Checks that the secret key matches the database, and rotates the key."""
