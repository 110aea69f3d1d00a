"""What outlives a sandbox: drives and snapshots."""
