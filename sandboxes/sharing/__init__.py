"""Who may use a sandbox, and requests to start it."""
