"""A workspace's own images: finding them, keeping their layers, sending them to hosts, and deleting them."""
