"""The host code that every subject needs: the client that calls hosts, placement, and sizes."""
