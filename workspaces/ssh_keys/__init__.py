"""Users' SSH keys."""
