"""Changing a sandbox that exists, and its Settings tab."""
