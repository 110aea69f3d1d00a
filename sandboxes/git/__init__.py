"""Repositories: their credentials, the proxy that adds them, clones, and calls to GitHub and Gitea."""
