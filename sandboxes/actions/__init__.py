"""What people do to sandboxes. Pages, the API and sockets all come through here."""
