"""A workspace's secrets, and the sandboxes to which they are attached."""
