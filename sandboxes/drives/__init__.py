"""Drives: storage that outlives the sandboxes that mount it."""
