"""Sandboxes and what happens in them, between the people who ask and the hosts that run them."""
