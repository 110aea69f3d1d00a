"""A workspace's monthly budget."""
